# Finds MLIR and defines how the compiler's libraries and tools are built.

if(MLIR_DIR)
  set(llvm_prefix ${MLIR_DIR}/../../..)
else()
  find_program(MOE_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
  if(MOE_LLVM_CONFIG)
    execute_process(COMMAND ${MOE_LLVM_CONFIG} --prefix
      OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
endif()
if(MOE_STATIC_LLVM)
  # MLIR's own package needs the shared libraries, and links them even to the
  # static ones. A program with both aborts at start.
  find_package(LLVM 22.1 REQUIRED CONFIG HINTS ${llvm_prefix}/lib/cmake/llvm)
  set(MLIR_INCLUDE_DIRS ${LLVM_INCLUDE_DIRS})
else()
  find_package(MLIR 22.1 REQUIRED CONFIG HINTS ${llvm_prefix}/lib/cmake/mlir)
endif()

# A plug-in shares the tool's MLIR, so that must be the shared library. A wheel
# has no use for the headers.
include(CMakeDependentOption)
cmake_dependent_option(MOE_PASS_PLUGINS
  "Let the tools load passes, and install what those are built with" ON
  "NOT MOE_STATIC_LLVM;NOT SKBUILD" OFF)

add_library(MoeMLIR INTERFACE)
target_include_directories(MoeMLIR SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
target_include_directories(MoeMLIR INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(MoeMLIR INTERFACE -fno-exceptions)

if(MOE_STATIC_LLVM)
  file(GLOB static_mlir ${LLVM_LIBRARY_DIR}/libMLIR*.a)
  list(FILTER static_mlir EXCLUDE REGEX "/libMLIR[^/]*(CAPI|Test|Lsp)[^/]*$")
  if(NOT static_mlir)
    message(FATAL_ERROR "${LLVM_LIBRARY_DIR} lacks MLIR's static libraries")
  endif()
  llvm_map_components_to_libnames(static_llvm
    AArch64 AMDGPU NVPTX X86 Passes FrontendOpenMP)
  target_link_libraries(MoeMLIR INTERFACE
    "$<LINK_GROUP:RESCAN,${static_mlir}>" ${static_llvm})
  if(TARGET zstd::libzstd_static)
    get_target_property(links LLVMSupport INTERFACE_LINK_LIBRARIES)
    list(TRANSFORM links REPLACE libzstd_shared libzstd_static)
    set_property(TARGET LLVMSupport PROPERTY INTERFACE_LINK_LIBRARIES ${links})
  endif()
  target_link_options(MoeMLIR INTERFACE LINKER:--gc-sections,--as-needed)
else()
  target_link_libraries(MoeMLIR INTERFACE MLIR LLVM)
endif()

# Ours are here for the ops that TableGen generates, which are half of what is
# left of a source's compile time once MLIR's are parsed.
moe_add_precompiled_header(MoePrecompiled <Precompiled.h>
  <moe/Dialect/Kern/KernOps.h> <moe/Dialect/Moe/MoeOps.h>
  <moe/Dialect/Plan/PlanOps.h>)
target_link_libraries(MoePrecompiled PRIVATE MoeMLIR)

# Runs mlir-tblgen on `source` once for each "OUTPUT FLAG..." string.
function(moe_tablegen target source)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  file(GLOB siblings ${CMAKE_CURRENT_SOURCE_DIR}/*.td)
  foreach(rule ${ARGN})
    separate_arguments(flags UNIX_COMMAND ${rule})
    list(POP_FRONT flags output)
    add_custom_command(OUTPUT ${output}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${flags} ${includes}
              -I${PROJECT_SOURCE_DIR}/include --write-if-changed
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
      DEPENDS ${siblings})
    list(APPEND outputs ${output})
  endforeach()
  add_custom_target(${target} DEPENDS ${outputs})
  add_dependencies(MoeGeneratedHeaders ${target})
endfunction()
add_custom_target(MoeGeneratedHeaders)
add_dependencies(MoePrecompiled MoeGeneratedHeaders)

function(moe_use_mlir name)
  target_link_libraries(${name} PUBLIC MoeMLIR)
  moe_reuse_precompiled_header(${name} MoePrecompiled)
  add_dependencies(${name} MoeGeneratedHeaders)
endfunction()

function(moe_add_mlir_library name)
  moe_add_static_library(${name} ${ARGN})
  moe_use_mlir(${name})
endfunction()

function(moe_add_mlir_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tools/common)
  target_link_libraries(${name} PUBLIC ${ARG_LINK}
                                PRIVATE $<LINK_ONLY:MoeLlvmTool>)
  moe_use_mlir(${name})
endfunction()

# For a tool that holds the whole compiler, which is over 100 MB.
function(moe_add_compiler_tool name)
  if(NOT MOE_PORTABLE)
    moe_add_mlir_tool(${name} ${ARGN})
    return()
  endif()
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  string(MAKE_C_IDENTIFIER ${name}-main entry)
  set(common ${PROJECT_SOURCE_DIR}/tools/common)
  add_library(${entry} OBJECT ${ARG_UNPARSED_ARGUMENTS})
  target_compile_definitions(${entry} PRIVATE main=${entry})
  target_include_directories(${entry} PRIVATE ${common})
  target_link_libraries(${entry} PUBLIC ${ARG_LINK} PRIVATE $<LINK_ONLY:MoeLlvmTool>)
  moe_use_mlir(${entry})
  target_link_libraries(moec-compiler PRIVATE ${entry})

  add_executable(${name} ${common}/Forward.cpp)
  target_compile_definitions(${name} PRIVATE MOE_MAIN=${entry})
  target_link_libraries(${name} PRIVATE moec-compiler)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
endfunction()

# Lets the tool's plug-ins call the dialects: all of their code is linked, and
# every name that mentions our namespace is exported.
function(moe_export_to_plugins name)
  if(MOE_PASS_PLUGINS)
    target_link_options(${name} PRIVATE "LINKER:--export-dynamic-symbol=*3moe*")
    set_property(TARGET ${name} PROPERTY LINK_LIBRARY_OVERRIDE
      WHOLE_ARCHIVE,MoeDialect,MoeKernDialect,MoePlanDialect,MoeTransforms)
  endif()
endfunction()
