moe_add_mlir_tool(moe-opt moe-opt.cpp LINK
  MoeKernToCPU MoeKernToNVVM MoeKernToROCDL
  MoePlanTransforms
  MoeSupport
  MoeToPlan
  MoeTransforms
)
moe_export_to_plugins(moe-opt)
