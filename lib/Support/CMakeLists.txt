moe_add_library(MoeSupport MappedFile.cpp Nesting.cpp Npy.cpp NpyHeader.cpp OutputFiles.cpp)
