add_executable(moe-run GuardedBuffer.cpp PortFiles.cpp moe-run.cpp)
target_link_libraries(moe-run PRIVATE MoeToolSupport)
