moe_add_mlir_library(MoeDriver
  Driver.cpp
  Serialize.cpp
  LINK MoeArtifact MoeEmit MoeKernToCPU MoeKernToNVVM MoeKernToROCDL
    MoeImport
  MoePlanTransforms MoeToPlan MoeTransforms)
target_compile_definitions(MoeDriver PRIVATE MOE_VERSION="${PROJECT_VERSION}")
