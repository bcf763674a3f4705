moe_add_subdirectories(Support Format Model Target)
if(MOE_BUILD_COMPILER)
  moe_add_subdirectories(Dialect/Moe Dialect/Plan Dialect/Kern Import Reference
                         KernelGen Conversion Driver)
endif()
