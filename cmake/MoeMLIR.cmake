# Finds MLIR and defines how the compiler's libraries and tools are built.

if(NOT MLIR_DIR)
  find_program(MOE_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
  if(MOE_LLVM_CONFIG)
    execute_process(COMMAND ${MOE_LLVM_CONFIG} --prefix
      OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
endif()
find_package(MLIR 22.1 REQUIRED CONFIG HINTS ${llvm_prefix}/lib/cmake/mlir)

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
  # Debian's static MLIR libraries also name the shared LLVM, and a program
  # with both aborts at start.
  foreach(library ${MLIR_EXPORTED_TARGETS})
    get_target_property(type ${library} TYPE)
    if(NOT type STREQUAL "STATIC_LIBRARY" OR library MATCHES "CAPI|Test|Lsp|Engine$|JitRunner")
      continue()
    endif()
    list(APPEND static_mlir ${library})
    get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
    if(links)
      list(FILTER links EXCLUDE REGEX "(^|:)(LLVM|MLIR)>?$")
      set_target_properties(${library} PROPERTIES
        INTERFACE_LINK_LIBRARIES "${links}")
    endif()
  endforeach()
  llvm_map_components_to_libnames(static_llvm
    AArch64 AMDGPU NVPTX X86 Passes FrontendOpenMP)
  target_link_libraries(MoeMLIR INTERFACE ${static_mlir} ${static_llvm})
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

# Lets the tool's plug-ins call the dialects: all of their code is linked, and
# every name that mentions our namespace is exported.
function(moe_export_to_plugins name)
  if(MOE_PASS_PLUGINS)
    target_link_options(${name} PRIVATE "LINKER:--export-dynamic-symbol=*3moe*")
    set_property(TARGET ${name} PROPERTY LINK_LIBRARY_OVERRIDE
      WHOLE_ARCHIVE,MoeDialect,MoeKernDialect,MoePlanDialect,MoeTransforms)
  endif()
endfunction()
