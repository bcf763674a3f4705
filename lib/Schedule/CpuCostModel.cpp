#include "CostModel.h"

#include "moe/KernelGen/Cpu/Matmul.h"
#include "moe/Schedule/Checks.h"

using namespace mlir;

namespace moe {

/// The weights that a block reads at one token: some microseconds of work.
static constexpr int64_t blockWeightBytes = 96 << 10;
/// A block waits for the whole of its first strip or panel if that is not
/// packed.
static constexpr int64_t unpackedBlockBytes = 192 << 10;
/// A GPU hands each of its misses over as a token of one slot.
static constexpr int64_t usualMisses = 16;

/// A part is `partColumns` of the `columns` of one of `experts` results.
static int64_t countBlocks(ValueRange weights, int64_t columns,
                           int64_t partColumns, int64_t experts,
                           int64_t blockBytes = blockWeightBytes) {
  int64_t partBytes = 1;
  for (Value weight : weights)
    partBytes += partColumns *
                 getFormat(weight.getType())->rowBytes(getShape(weight).back());
  int64_t parts = experts * llvm::divideCeilSigned(columns, partColumns);
  return llvm::divideCeilSigned(parts,
                                std::max<int64_t>(1, blockBytes / partBytes));
}

static int64_t countBlocks(Operation *op, const Target &target) {
  auto matmul = dyn_cast<GroupedMatmulOp>(op);
  if (!matmul)
    return countBlocks(getMatrix(op), countRows(getMatrix(op)),
                       gen::floatPartColumns, 1);
  int64_t experts = matmul.isDense() ? 1 : matmul.getSort().getNumSlots();
  if (isOffloaded(matmul))
    experts = std::max(experts, usualMisses);
  bool isPacked = isa<StripsAttr>(getLayouts(matmul)[0]);
  return countBlocks(matmul.getWeights(), matmul.getNumColumns(),
                     canMultiplyIntegers(matmul, target)
                         ? gen::integerPartColumns
                         : gen::floatPartColumns,
                     experts, isPacked ? blockWeightBytes : unpackedBlockBytes);
}

namespace {

class CpuCostModel : public CostModel {
public:
  explicit CpuCostModel(const Target &target) : target(target) {}

  Attribute chooseKernel(Operation *op, int64_t, int64_t) const override {
    return CpuProductAttr::get(op->getContext(), countBlocks(op, target));
  }

private:
  const Target &target;
};

} // namespace

std::unique_ptr<CostModel> createCpuCostModel(const Target &target) {
  return std::make_unique<CpuCostModel>(target);
}

} // namespace moe
