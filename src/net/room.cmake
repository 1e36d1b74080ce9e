penstock_room(net penstock_base OpenSSL::SSL spdlog::spdlog Threads::Threads)
