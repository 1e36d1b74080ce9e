include(${PROJECT_SOURCE_DIR}/cmake/Charts.cmake)
penstock_room(replay penstock_config penstock_charts Boost::json ZLIB::ZLIB)
penstock_embed(penstock_replay report_page ${CMAKE_CURRENT_LIST_DIR}/report.html)
penstock_embed(penstock_replay report_js ${CMAKE_CURRENT_LIST_DIR}/report.js)
