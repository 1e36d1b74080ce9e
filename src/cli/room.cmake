penstock_room(cli penstock_proxy penstock_control penstock_admin penstock_replay)

add_executable(penstock src/cli/main.cpp)
target_link_libraries(penstock PRIVATE penstock_cli CLI11::CLI11)
target_compile_definitions(penstock PRIVATE PENSTOCK_VERSION="${PROJECT_VERSION}")
