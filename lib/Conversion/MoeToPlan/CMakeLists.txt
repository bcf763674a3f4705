moe_add_mlir_library(MoeToPlan
  Analysis.cpp
  CpuLowering.cpp
  Hopper.cpp
  MoeToPlan.cpp
  Plain/Plain.cpp
  Plain/PlainKernel.cpp
  Plain/Products.cpp
  Plain/Routing.cpp
  Plain/RowOps.cpp
  Plain/Sort.cpp
  PlanBuilder.cpp
  ProgramBuilder.cpp
  Strides.cpp
  TuningKey.cpp
  LINK MoeDialect MoeGpuKernels MoeKernelGen MoePlanDialect MoeTarget MoeTuning)
