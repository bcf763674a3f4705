moe_add_mlir_library(MoeImport
  ConvertGgmlGraph.cpp
  CutOutBlocks.cpp
  EmitBlock.cpp
  EmitRouter.cpp
  GgmlMemory.cpp
  GgmlOps.cpp
  GgmlShapes.cpp
  GraphBuilder.cpp
  Import.cpp
  ReadGgmlGraph.cpp
  Signature.cpp
  Source.cpp
  LINK MoeDialect MoeModel nlohmann_json::nlohmann_json)
