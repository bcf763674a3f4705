add_subdirectory(KernToLLVM)
add_subdirectory(KernToCPU)
add_subdirectory(KernToNVVM)
add_subdirectory(MoeToPlan)
