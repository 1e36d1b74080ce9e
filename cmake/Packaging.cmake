include(GNUInstallDirs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS penstock)

# Debian 12's libstdc++ is older than the compiler's, so the program takes its own along. Linking it
# statically would put two in the process, as Debian's C++ libraries load one too.
find_file(LIBSTDCXX libstdc++.so.6 PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH REQUIRED)
add_custom_command(TARGET penstock POST_BUILD
  COMMAND ${CMAKE_STRIP} --strip-unneeded -o libstdc++.so.6 ${LIBSTDCXX} BYPRODUCTS libstdc++.so.6 VERBATIM)
install(FILES ${PROJECT_BINARY_DIR}/libstdc++.so.6 DESTINATION lib/penstock)
set_target_properties(penstock PROPERTIES
  INSTALL_RPATH $ORIGIN/../lib/penstock INSTALL_REMOVE_ENVIRONMENT_RPATH ON)

install(FILES packaging/penstock.service DESTINATION lib/systemd/system)
install(FILES packaging/penstock.yaml packaging/alerts.yaml src/admin/openapi.yaml
  DESTINATION ${CMAKE_INSTALL_DATADIR}/penstock)
install(DIRECTORY config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/penstock/examples)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# Only the .deb writes to /etc, because dpkg keeps an operator's edits and `cmake --install` would not.
install(FILES packaging/penstock.yaml DESTINATION /etc/penstock COMPONENT settings EXCLUDE_FROM_ALL)
install(FILES packaging/penstock.env DESTINATION /etc/default RENAME penstock
  PERMISSIONS OWNER_READ OWNER_WRITE COMPONENT settings EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Penstock project")
set(CPACK_PACKAGE_DESCRIPTION "Limits requests by address, API key, user and plan, exactly across a fleet.")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION httpd)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, tzdata")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/debian/)
include(CPack)
