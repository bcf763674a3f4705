moe_add_library(MoeSupport MappedFile.cpp Npy.cpp NpyHeader.cpp OutputFiles.cpp)
