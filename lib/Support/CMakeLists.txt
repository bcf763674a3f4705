find_package(Threads REQUIRED)

moe_add_library(MoeSupport
  ByteSize.cpp
  Cores.cpp
  FileRoles.cpp
  HostMemory.cpp
  Interrupt.cpp
  MappedFile.cpp
  Npy.cpp
  NpyHeader.cpp
  OutputFiles.cpp
  TrustedFile.cpp)
target_link_libraries(MoeSupport PRIVATE Threads::Threads)

# A library of its own, since it changes with every source of the compiler.
set(root ${PROJECT_SOURCE_DIR})
set(patterns include/*.h include/*.td lib/*.cpp lib/*.fbs lib/*.h lib/*.ll)
list(TRANSFORM patterns PREPEND ${root}/)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root} ${patterns})
list(JOIN sources "\n" lines)
file(CONFIGURE OUTPUT sources.txt CONTENT "${lines}")
list(TRANSFORM sources PREPEND ${root}/)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/BuildName.cmake)
add_custom_command(OUTPUT BuildName.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DVERSION=${PROJECT_VERSION}
          -DSOURCES=sources.txt -DOUTPUT=BuildName.cpp -P ${script}
  DEPENDS ${script} ${sources} ${CMAKE_CURRENT_BINARY_DIR}/sources.txt)
moe_add_static_library(MoeBuildName BuildName.cpp)
