moe_add_mlir_library(MoeImport
  Architectures.cpp
  ConvertGgmlGraph.cpp
  CutOutBlocks.cpp
  EmitBlock.cpp
  EmitRouter.cpp
  GgmlOps.cpp
  GgmlShapes.cpp
  GraphBuilder.cpp
  Import.cpp
  LayerReader.cpp
  ReadBlock.cpp
  ReadGgmlGraph.cpp
  Signature.cpp
  LINK MoeDialect MoeModel)
