moe_add_mlir_tool(moe-ref moe-ref.cpp LINK MoeImport MoeReference)
