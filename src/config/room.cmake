penstock_room(config penstock_policy penstock_net Boost::json Boost::url yaml-cpp)
