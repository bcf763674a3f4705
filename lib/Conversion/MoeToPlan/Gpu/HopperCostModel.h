// How Hopper's GEMMs share out their work, for one range of token counts.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_GPU_HOPPERCOSTMODEL_H
#define MOE_LIB_CONVERSION_MOETOPLAN_GPU_HOPPERCOSTMODEL_H

#include "CostModel.h"

#include "moe/KernelGen/Gpu/HopperSchedule.h"

namespace moe::gpu {

struct HopperCostModel {
  /// The most rows of an expert in one tile, for all GEMMs of the op's sort.
  int tileHeight(GroupedMatmulOp op) const;
  gen::HopperSchedule scheduleOf(GroupedMatmulOp op) const;

  VariantSchedule variant;
  int64_t maxTokens;
  std::function<llvm::SmallVector<gen::PackedMatrix, 2>(GroupedMatmulOp)>
      matricesOf;

private:
  int clusterBlocks(GroupedMatmulOp op) const;
  void splitDepth(GroupedMatmulOp op, gen::HopperSchedule &schedule) const;
};

} // namespace moe::gpu

#endif // MOE_LIB_CONVERSION_MOETOPLAN_GPU_HOPPERCOSTMODEL_H
