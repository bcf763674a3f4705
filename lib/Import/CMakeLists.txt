moe_add_mlir_library(MoeImport
  Architectures.cpp
  EmitBlock.cpp
  EmitRouter.cpp
  GraphBuilder.cpp
  Import.cpp
  LayerReader.cpp
  ReadBlock.cpp
  LINK MoeDialect MoeModel)
