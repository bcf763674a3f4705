moe_add_mlir_library(MoePlanDialect
  PlanDialect.cpp
  PlanOps.cpp
  LINK MoeFormat)
