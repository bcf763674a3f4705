moe_add_subdirectories(Support Format Artifact Model Target)
if(MOE_BUILD_COMPILER)
  moe_add_subdirectories(Dialect/Moe Dialect/Plan Dialect/Kern Import Reference
                         KernelGen Tuning Conversion Driver)
endif()
