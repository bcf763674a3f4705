# lld's own program needs LLVM's shared library, which is larger than all of moec.
find_library(MOE_LLD_ELF lldELF REQUIRED HINTS ${LLVM_LIBRARY_DIR})
find_library(MOE_LLD_COMMON lldCommon REQUIRED HINTS ${LLVM_LIBRARY_DIR})
llvm_map_components_to_libnames(components DTLTO LTO Option)

add_executable(moe-linker Linker.cpp)
target_include_directories(moe-linker SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(moe-linker PRIVATE ${MOE_LLD_ELF} ${MOE_LLD_COMMON} ${components})
target_link_options(moe-linker PRIVATE LINKER:--gc-sections,--as-needed)
# Where `findLinker` looks.
set_target_properties(moe-linker PROPERTIES OUTPUT_NAME ld.lld-22
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/moec)
install(TARGETS moe-linker DESTINATION libexec/moec)
