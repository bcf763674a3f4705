moe_add_mlir_library(MoePlanDialect
  PlanDialect.cpp
  PlanOps.cpp
  LINK MoeFormat)

moe_add_mlir_library(MoePlanTransforms
  ExportLifetimes.cpp
  Layout.cpp
  PlanWorkspace.cpp
  VerifyDevices.cpp
  VerifyOverlap.cpp
  VerifyPlan.cpp
  LINK MoeDialect MoeKernDialect MoePlanDialect)
target_link_libraries(MoePlanTransforms PRIVATE nlohmann_json::nlohmann_json)
# Without exceptions nlohmann's functions abort, and the linker may give those
# copies to the code that catches its errors.
set_source_files_properties(ExportLifetimes.cpp PROPERTIES
  COMPILE_OPTIONS -fexceptions SKIP_PRECOMPILE_HEADERS ON)
