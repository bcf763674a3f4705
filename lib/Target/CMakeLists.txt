moe_add_library(MoeTarget HostCpu.cpp Schedule.cpp Target.cpp)
