find_package(Threads REQUIRED)

moe_add_library(MoeSupport
  ByteSize.cpp
  FileRoles.cpp
  Interrupt.cpp
  MappedFile.cpp
  Npy.cpp
  NpyHeader.cpp
  OutputFiles.cpp)
target_link_libraries(MoeSupport PRIVATE Threads::Threads)
