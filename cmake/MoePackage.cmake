# Installs libmoert and its header, for find_package(moec) and pkg-config, and
# what a pass plug-in is built with. No file names the prefix, so an installation
# can be moved.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/moec)
install(TARGETS moert EXPORT moec INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/include/moe/moert.h
  ${PROJECT_SOURCE_DIR}/include/moe/ggml-export.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/moe)
install(EXPORT moec NAMESPACE moec:: FILE moecRuntime.cmake
  DESTINATION ${package_dir})

set(notices ${CMAKE_INSTALL_DOCDIR}/notices)
install(FILES ${PROJECT_SOURCE_DIR}/lib/Format/Grids.LICENSE
  DESTINATION ${notices}/ggml RENAME LICENSE)
if(MOE_TOOLCHAIN)
  install(DIRECTORY ${MOE_TOOLCHAIN}/notices/ DESTINATION ${notices})
endif()

set(MOE_HAS_COMPILER_PACKAGE FALSE)
if(MOE_BUILD_COMPILER AND MOE_PASS_PLUGINS)
  set(MOE_HAS_COMPILER_PACKAGE TRUE)
  # It has no library: the tool that loads a plug-in holds the dialects' code.
  add_library(pass-plugin INTERFACE)
  target_compile_features(pass-plugin INTERFACE cxx_std_20)
  target_link_libraries(pass-plugin INTERFACE MLIR LLVM)
  install(TARGETS pass-plugin EXPORT moecCompiler
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT moecCompiler NAMESPACE moec:: DESTINATION ${package_dir})
  # The dialects, and the plain data that their attributes describe.
  foreach(tree ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
    install(DIRECTORY ${tree}/include/moe/Dialect
      DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/moe
      FILES_MATCHING REGEX "\\.(h|td|h\\.inc)$" PATTERN CMakeFiles EXCLUDE)
  endforeach()
  foreach(folder Format Support Target)
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/moe/${folder}
      DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/moe)
  endforeach()
endif()

configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/moecConfig.cmake.in
  moecConfig.cmake INSTALL_DESTINATION ${package_dir}
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR
  NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(moecConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/moecConfig.cmake
              ${PROJECT_BINARY_DIR}/moecConfigVersion.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR}
  ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/moec.pc.in moec.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/moec.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
