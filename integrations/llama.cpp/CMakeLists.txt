# The cache tells builds apart by the compiler's sources, since their versions
# may be equal and the compiler may be on another machine.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${root}
  ${root}/include/*.h ${root}/include/*.td ${root}/lib/*.cpp ${root}/lib/*.h)
list(JOIN sources "\n" lines)
file(CONFIGURE OUTPUT sources.txt CONTENT "${lines}")
list(TRANSFORM sources PREPEND ${root}/)
add_custom_command(OUTPUT SourceDigest.h
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DSOURCES=sources.txt
          -DOUTPUT=SourceDigest.h -P ${CMAKE_CURRENT_SOURCE_DIR}/SourceDigest.cmake
  DEPENDS ${sources} ${CMAKE_CURRENT_BINARY_DIR}/sources.txt)

add_library(ggml-moec MODULE
  Abi.cpp Block.cpp Buffers.cpp Cache.cpp CheckLayout.cpp Compiler.cpp Hooks.cpp
  Loading.cpp Memory.cpp ModelFile.cpp Pattern.cpp Plan.cpp Plugin.cpp
  Programs.cpp Report.cpp Runner.cpp Scratch.cpp Team.cpp Trust.cpp Types.cpp
  Weight.cpp Weights.cpp SourceDigest.h)
target_link_libraries(ggml-moec PRIVATE MoeRuntime nlohmann_json::nlohmann_json)
moe_use_runtime_headers(ggml-moec)
target_include_directories(ggml-moec PRIVATE ${root}/lib ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(ggml-moec PRIVATE MOE_VERSION="${PROJECT_VERSION}")

# ggml's tables keep pointing into the library, so it is never unloaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ggml-moec PRIVATE LINKER:--version-script=${exports}
  LINKER:--gc-sections LINKER:-z,nodelete)
set_target_properties(ggml-moec PROPERTIES LINK_DEPENDS ${exports})
install(TARGETS ggml-moec LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
