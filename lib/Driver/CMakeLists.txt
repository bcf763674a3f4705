moe_add_mlir_library(MoeDriver
  ArtifactWriter.cpp
  CodePasses.cpp
  Pipelines.cpp
  Serialize.cpp
  LINK MoeArtifact MoeBuildName MoeEmit MoeKernToCPU MoeKernToNVVM
    MoeKernToROCDL MoeImport MoePlanTransforms MoeSchedule MoeToPlan MoeTransforms)
