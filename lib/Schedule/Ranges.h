#ifndef MOE_LIB_SCHEDULE_RANGES_H
#define MOE_LIB_SCHEDULE_RANGES_H

#include "moe/Dialect/Moe/Decisions.h"

namespace moe {

/// Adds a range, or lengthens the last one if only their ends differ.
inline void appendRange(llvm::SmallVectorImpl<RangeAttr> &ranges,
                        int64_t maxTokens, mlir::Attribute kernel,
                        RowsAttr input = {}, RowsAttr output = {}) {
  if (!ranges.empty() && ranges.back().getKernel() == kernel &&
      ranges.back().getInput() == input && ranges.back().getOutput() == output)
    ranges.pop_back();
  ranges.push_back(
      RangeAttr::get(kernel.getContext(), maxTokens, kernel, input, output));
}

} // namespace moe

#endif // MOE_LIB_SCHEDULE_RANGES_H
