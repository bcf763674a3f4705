moe_add_mlir_library(MoePlanDialect
  PlanDialect.cpp
  PlanOps.cpp
  LINK MoeFormat)

moe_add_mlir_library(MoePlanTransforms
  ExportLifetimes.cpp
  Layout.cpp
  PlanWorkspace.cpp
  VerifyPlan.cpp
  LINK MoePlanDialect)
