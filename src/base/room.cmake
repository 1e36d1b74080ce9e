penstock_room(base Boost::headers fmt::fmt)
