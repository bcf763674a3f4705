moe_add_library(MoeCudaApi cuda/Api.cpp LINK ${CMAKE_DL_LIBS})
