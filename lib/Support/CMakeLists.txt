find_package(Threads REQUIRED)

moe_add_library(MoeSupport
  ByteSize.cpp
  Cores.cpp
  FileRoles.cpp
  Interrupt.cpp
  MappedFile.cpp
  Npy.cpp
  NpyHeader.cpp
  OutputFiles.cpp
  TrustedFile.cpp)
target_link_libraries(MoeSupport PRIVATE Threads::Threads)
