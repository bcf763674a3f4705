find_program(MOE_FLATC flatc REQUIRED)
find_path(MOE_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_package(ZLIB REQUIRED)

set(schema ${PROJECT_SOURCE_DIR}/runtime/schema/artifact.fbs)
set(generated ${PROJECT_BINARY_DIR}/include/moe/Artifact)
add_custom_command(OUTPUT ${generated}/artifact_generated.h
  COMMAND ${MOE_FLATC} --cpp --scoped-enums --gen-object-api -o ${generated}
          ${schema}
  DEPENDS ${schema})

moe_add_library(MoeArtifact Agreement.cpp Container.cpp Sizes.cpp Validate.cpp
  ${generated}/artifact_generated.h
  LINK MoeFormat ZLIB::ZLIB)
target_include_directories(MoeArtifact SYSTEM PUBLIC
  ${PROJECT_BINARY_DIR}/include ${MOE_FLATBUFFERS_INCLUDE})
