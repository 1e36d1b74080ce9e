penstock_room(proxy penstock_http penstock_store penstock_telemetry ZLIB::ZLIB)
