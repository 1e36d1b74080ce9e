penstock_room(policy penstock_limit Boost::json OpenSSL::Crypto spdlog::spdlog)
