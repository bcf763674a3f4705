if(MOE_BUILD_COMPILER)
  moe_add_subdirectories(Dialect/Moe Dialect/Plan Dialect/Kern Conversion)
endif()
