moe_add_mlir_library(MoeDriver
  ArtifactWriter.cpp
  CodePasses.cpp
  Pipelines.cpp
  Serialize.cpp
  LINK MoeArtifact MoeBuildName MoeEmit MoeKernToCPU MoeKernToNVVM
    MoeKernToROCDL MoeKernToSPIRV MoeImport MoePlanTransforms
    MoeSchedule MoeToPlan MoeTransforms)
