moe_add_mlir_tool(moe-tune LayerMeasurer.cpp moe-tune.cpp
  LINK MoeDriver MoeImport MoeTiming MoeTuning)
