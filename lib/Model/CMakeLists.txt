moe_add_library(MoeModel GgmlTypes.cpp GgufFile.cpp GgufModel.cpp Model.cpp
  LINK MoeFormat MoeSupport)
