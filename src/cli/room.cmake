penstock_room(cli penstock_proxy $<TARGET_NAME_IF_EXISTS:penstock_control> $<TARGET_NAME_IF_EXISTS:penstock_admin>
  $<TARGET_NAME_IF_EXISTS:penstock_replay>)

add_executable(penstock src/cli/main.cpp)
target_link_libraries(penstock PRIVATE penstock_cli CLI11::CLI11)
target_link_options(penstock PRIVATE -Wl,--unresolved-symbols=ignore-all)
target_compile_definitions(penstock PRIVATE PENSTOCK_VERSION="${PROJECT_VERSION}")
