penstock_room(telemetry penstock_config spdlog::spdlog Threads::Threads)
