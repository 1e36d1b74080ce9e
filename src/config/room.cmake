penstock_room(config penstock_policy Boost::json Boost::url yaml-cpp)
