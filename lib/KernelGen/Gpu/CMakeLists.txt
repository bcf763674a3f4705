moe_add_mlir_library(MoeGpuKernels
  ChooseExperts.cpp
  ExactProduct.cpp
  ExactProductInParts.cpp
  Fragment.cpp
  HopperConsumer.cpp
  HopperGemm.cpp
  HopperPipeline.cpp
  HopperProducer.cpp
  Launch.cpp
  Matmul.cpp
  Matvec.cpp
  PackWeights.cpp
  PackedLayout.cpp
  Rows.cpp
  Sort.cpp
  Warp.cpp
  LINK MoeKernelGen)
