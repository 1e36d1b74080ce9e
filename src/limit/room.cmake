penstock_room(limit penstock_base ${CCTZ_LIBRARY} Boost::headers Threads::Threads)
