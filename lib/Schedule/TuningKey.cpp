#include "moe/Schedule/TuningKey.h"

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Format/Format.h"

using namespace mlir;

namespace moe {

std::optional<TuningKey> findTuningKey(func::FuncOp function,
                                       const Target &target) {
  std::optional<TuningKey> key;
  for (GroupedMatmulOp op : function.getOps<GroupedMatmulOp>()) {
    SortOp sort = op.getSort();
    if (!sort)
      continue;
    if (!key)
      key = TuningKey{.target = std::string(target.name),
                      .hidden = op.getDepth(),
                      .experts = static_cast<int64_t>(sort.getExperts()),
                      .used = sort.getNumSlots()};
    // The last product is the down projection.
    key->width = op.getDepth();
    for (Value weight : op.getWeights()) {
      const Format &format = *getFormat(weight.getType());
      key->formats.emplace_back(
          format.rowwiseName.empty() ? format.name : format.rowwiseName);
    }
  }
  return key;
}

} // namespace moe
