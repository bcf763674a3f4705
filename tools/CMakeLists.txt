find_package(nlohmann_json 3 REQUIRED)

moe_add_subdirectories(common moe-run moe-inspect moe-bench)
if(MOE_BUILD_COMPILER)
  moe_add_subdirectories(moe-import moe-opt moe-compile moe-tune moe-ref
                         moe-capture)
endif()
