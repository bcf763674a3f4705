find_package(Threads REQUIRED)

moe_add_library(MoeModel
  GgmlTypes.cpp GgufFile.cpp GgufModel.cpp Model.cpp TensorData.cpp
  LINK MoeFormat MoeSupport Threads::Threads)
