find_package(ZLIB REQUIRED)

moe_add_library(MoeArtifact Agreement.cpp Container.cpp Host.cpp Ptx.cpp Sizes.cpp
  Spirv.cpp Validate.cpp
  LINK MoeFormat MoeSchema ZLIB::ZLIB)
