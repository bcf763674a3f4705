moe_add_mlir_tool(moe-import moe-import.cpp LINK MoeImport)
