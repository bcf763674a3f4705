moe_add_library(MoeTarget Target.cpp)
