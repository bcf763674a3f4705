moe_add_compiler_tool(moe-compile moe-compile.cpp Options.cpp
  LINK MoeDriver MoeGpuDrivers MoeImport)
moe_export_to_plugins(moe-compile)
