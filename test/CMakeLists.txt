moe_add_subdirectories(Format)

if(MOE_BUILD_COMPILER)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  find_program(MOE_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
  configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
  add_test(NAME lit COMMAND ${MOE_LIT} -v ${CMAKE_CURRENT_BINARY_DIR})
endif()

add_custom_target(check
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
  COMMAND ${CMAKE_CTEST_COMMAND} --test-dir ${PROJECT_BINARY_DIR} --verbose
  USES_TERMINAL)
