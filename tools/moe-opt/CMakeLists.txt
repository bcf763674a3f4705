moe_add_compiler_tool(moe-opt moe-opt.cpp LINK MoeDriver MoeSupport)
moe_export_to_plugins(moe-opt)
