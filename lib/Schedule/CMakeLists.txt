moe_add_mlir_library(MoeSchedule
  AssignSchedules.cpp
  CheckSchedule.cpp
  Checks.cpp
  CpuCostModel.cpp
  Encodings.cpp
  GpuCostModel.cpp
  GpuKernels.cpp
  Graph.cpp
  HostShare.cpp
  Layouts.cpp
  Offload.cpp
  Rotation.cpp
  SetTarget.cpp
  TuningKey.cpp
  LINK MoeDialect MoeKernelGen MoeTuning)
