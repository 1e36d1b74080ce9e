penstock_room(redis penstock_net PkgConfig::hiredis fmt::fmt)
