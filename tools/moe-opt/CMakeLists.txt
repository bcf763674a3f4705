moe_add_mlir_tool(moe-opt moe-opt.cpp LINK MoeDriver MoeSupport)
moe_export_to_plugins(moe-opt)
