# Installs libmoert and its header, for find_package(moec) and pkg-config. No
# file names the prefix, so an installation can be moved.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/moec)
install(TARGETS moert EXPORT moec INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/include/moe/moert.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/moe)
install(EXPORT moec NAMESPACE moec:: FILE moecConfig.cmake
  DESTINATION ${package_dir})
write_basic_package_version_file(moecConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/moecConfigVersion.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR}
  ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/moec.pc.in moec.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/moec.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
