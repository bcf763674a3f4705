add_executable(moe-example run-layer.c)
target_link_libraries(moe-example PRIVATE moert)
set_target_properties(moe-example PROPERTIES C_STANDARD 99)
