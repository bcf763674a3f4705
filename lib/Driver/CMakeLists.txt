moe_add_mlir_library(MoeDriver
  ArtifactWriter.cpp
  CodePasses.cpp
  Pipelines.cpp
  Serialize.cpp
  LINK MoeArtifact MoeEmit MoeKernToCPU MoeKernToNVVM MoeKernToROCDL
    MoeImport MoePlanTransforms MoeSchedule MoeToPlan MoeTransforms)
target_compile_definitions(MoeDriver PRIVATE MOE_VERSION="${PROJECT_VERSION}")
