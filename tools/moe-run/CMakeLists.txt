add_executable(moe-run GuardedBuffer.cpp PortFiles.cpp moe-run.cpp)
target_link_libraries(moe-run PRIVATE MoeToolSupport)
moe_use_runtime_headers(moe-run)
