penstock_room(control penstock_store penstock_http penstock_config spdlog::spdlog)
