moe_add_subdirectories(moe-run moe-inspect moe-bench)
if(MOE_BUILD_COMPILER)
  moe_add_subdirectories(moe-import moe-opt moe-compile moe-ref moe-capture)
endif()
