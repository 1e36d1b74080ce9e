include(${PROJECT_SOURCE_DIR}/cmake/Charts.cmake)

penstock_room(admin penstock_control penstock_proxy penstock_charts Boost::json Boost::url OpenSSL::Crypto)
target_compile_definitions(penstock_admin PRIVATE PENSTOCK_VERSION="${PROJECT_VERSION}")
penstock_embed(penstock_admin dashboard_html ${CMAKE_CURRENT_LIST_DIR}/page/index.html)
penstock_embed(penstock_admin dashboard_css ${CMAKE_CURRENT_LIST_DIR}/page/dashboard.css)
penstock_embed(penstock_admin dashboard_js ${CMAKE_CURRENT_LIST_DIR}/page/dashboard.js)
penstock_embed(penstock_admin openapi_yaml ${CMAKE_CURRENT_LIST_DIR}/openapi.yaml)
