moe_add_library(MoeTarget Schedule.cpp Target.cpp)
