penstock_room(store penstock_limit penstock_redis OpenSSL::Crypto spdlog::spdlog)
foreach(script ban batch bucket log muldiv overrides probe slots window)
  penstock_embed(penstock_store lua_${script} ${CMAKE_CURRENT_LIST_DIR}/lua/${script}.lua)
endforeach()
