include(MoePrecompile)

find_program(MOE_FLATC flatc REQUIRED)
find_path(MOE_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

set(schema ${PROJECT_SOURCE_DIR}/lib/Artifact/artifact.fbs)
set(generated ${PROJECT_BINARY_DIR}/include/moe/Artifact)
add_custom_command(OUTPUT ${generated}/artifact_generated.h
  COMMAND ${MOE_FLATC} --cpp --scoped-enums --gen-object-api -o ${generated}
          ${schema}
  DEPENDS ${schema})
add_custom_target(MoeSchemaHeader DEPENDS ${generated}/artifact_generated.h)
add_library(MoeSchema INTERFACE)
add_dependencies(MoeSchema MoeSchemaHeader)
target_include_directories(MoeSchema SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/include ${MOE_FLATBUFFERS_INCLUDE})

moe_add_precompiled_header(MoePrecompiledRuntime <PrecompiledRuntime.h>)
target_link_libraries(MoePrecompiledRuntime PRIVATE
  MoeSchema nlohmann_json::nlohmann_json)
set_target_properties(MoePrecompiledRuntime PROPERTIES EXCLUDE_FROM_ALL ON)

# For a target that does not use LLVM.
function(moe_use_runtime_headers name)
  moe_reuse_precompiled_header(${name} MoePrecompiledRuntime)
endfunction()

function(moe_add_static_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
endfunction()

# A static library that does not use LLVM, so that the runtime may link it.
function(moe_add_library name)
  moe_add_static_library(${name} ${ARGN})
  moe_use_runtime_headers(${name})
endfunction()

# Installs tools and plug-ins. They keep finding the libraries that they were
# linked with, such as an LLVM outside the system's library path. The build
# tree has the same path: CMake would otherwise pad it with an empty entry, which
# loads libraries from the current folder.
function(moe_install)
  set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
    BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${ARGN})
endfunction()
