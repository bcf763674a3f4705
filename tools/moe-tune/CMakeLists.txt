moe_add_compiler_tool(moe-tune LayerMeasurer.cpp moe-tune.cpp
  LINK MoeDriver MoeImport MoeTiming MoeTuning)
