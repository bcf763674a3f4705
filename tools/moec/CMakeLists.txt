add_executable(moec Check.cpp Launch.cpp Report.cpp Trial.cpp moec.cpp)
target_link_libraries(moec PRIVATE MoeTool)
target_include_directories(moec PRIVATE ../common)
target_compile_definitions(moec PRIVATE MOE_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

add_library(moec-probe MODULE Probe.cpp)
target_link_libraries(moec-probe PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS moec-probe LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
