find_package(Threads REQUIRED)
moe_add_library(MoeModel
  GgmlTypes.cpp GgufFile.cpp GgufModel.cpp Json.cpp Model.cpp TensorData.cpp
  Transpose.cpp
  Block/Architectures.cpp Block/FindBlocks.cpp Block/LayerReader.cpp
  Block/ReadBlock.cpp Block/Summary.cpp
  Checkpoint/BareModel.cpp Checkpoint/Blocks.cpp Checkpoint/Bytes.cpp
  Checkpoint/LayerTensors.cpp
  Checkpoint/ChooseScheme.cpp Checkpoint/Config.cpp Checkpoint/FolderModel.cpp
  Checkpoint/Fp4.cpp Checkpoint/Matrices.cpp Checkpoint/ModelTypes.cpp
  Checkpoint/PackedIntegers.cpp Checkpoint/Quantization.cpp
  Checkpoint/Safetensors.cpp
  LINK MoeFormat MoeSupport Threads::Threads)
target_link_libraries(MoeModel PRIVATE nlohmann_json::nlohmann_json)
