// The kernels, and their parameters, that an op may have on a target.

#include "CostModel.h"
#include "moe/KernelGen/Gpu/Matvec.h"
#include "moe/KernelGen/Gpu/MultistageGemm.h"
#include "moe/KernelGen/Gpu/WarpgroupGemm.h"
#include "moe/Schedule/Checks.h"
#include "moe/Schedule/Graph.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {
namespace {

using Numbers = SmallVector<int64_t>;

Numbers listUpTo(int64_t most, int64_t step,
                 function_ref<bool(int64_t)> isLegal) {
  Numbers numbers;
  for (int64_t number = step; number <= most; number += step)
    if (isLegal(number))
      numbers.push_back(number);
  return numbers;
}

Numbers listPowersOfTwo(int64_t most) {
  return listUpTo(most, 1, llvm::isPowerOf2_64);
}

SmallVector<StringRef> listKernels(Operation *op, const Target &target) {
  if (!target.isGPU())
    return {CpuProductAttr::name};
  SmallVector<StringRef> names;
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op)) {
    gen::PackedMatrices matrices = gen::packedMatrices(target, matmul);
    names = {MatvecAttr::name};
    if (!matrices.front().hasColumns())
      names.push_back(MultistageGemmAttr::name);
    if (gen::suitsWarpgroups(target, matrices))
      names.push_back(WarpgroupGemmAttr::name);
    return names;
  }
  names = {FmaProductAttr::name};
  if (target.multipliesBf16() &&
      !getFormat(getMatrix(op).getType())->isQuantized())
    names.push_back(Bf16x3ProductAttr::name);
  return names;
}

/// Each test reports its own failure, and later ones rely on the earlier.
class RangeChecker {
public:
  RangeChecker(Operation *op, const Target &target, RangeAttr range)
      : op(op), matmul(dyn_cast<GroupedMatmulOp>(op)), target(target),
        range(range) {}

  bool isLegal() const {
    Attribute kernel = range.getKernel();
    SmallVector<StringRef> kernels = listKernels(op, target);
    if (!llvm::is_contained(kernels, kernel.getAbstractAttribute().getName()))
      return refuse("the kernel must be one of: #" +
                    llvm::join(kernels, ", #"));
    if (!matmul && range.getInput())
      return refuse("it takes no encodings: it reads rows as they are stored");
    return TypeSwitch<Attribute, bool>(kernel)
        .Case<CpuProductAttr, FmaProductAttr, Bf16x3ProductAttr, MatvecAttr,
              MultistageGemmAttr, WarpgroupGemmAttr>(
            [&](auto typed) { return isLegal(typed); });
  }

private:
  bool refuse(const Twine &rule) const {
    op->emitOpError() << "has " << range.getKernel() << " up to "
                      << range.getMaxTokens() << " tokens, but on "
                      << target.name << " " << rule;
    return false;
  }

  bool isWithin(StringRef name, int64_t value, int64_t least,
                int64_t most) const {
    return (value >= least && value <= most) ||
           refuse(name + " must be " +
                  (least == most
                       ? Twine(least)
                       : "from " + Twine(least) + " to " + Twine(most)));
  }

  bool isOneOf(StringRef name, int64_t value, const Numbers &legal) const {
    auto words = llvm::map_range(
        legal, [](int64_t number) { return std::to_string(number); });
    return llvm::is_contained(legal, value) ||
           refuse(name + " must be one of: " + llvm::join(words, ", "));
  }

  bool isTileHeight(int64_t height, function_ref<bool(int64_t)> fits) const {
    return isOneOf(
        "tile_height", height,
        listUpTo(gen::tallestTile, gen::lowestTile(target), [&](int64_t rows) {
          return (rows < gen::tileHeightStep ||
                  rows % gen::tileHeightStep == 0) &&
                 fits(rows);
        }));
  }

  bool isLegal(CpuProductAttr kernel) const {
    return isWithin("blocks", kernel.getBlocks(), 1, INT32_MAX);
  }

  /// Each lane of a warp ends with one of the sums.
  bool isLegal(FmaProductAttr kernel) const {
    return isOneOf("tokens", kernel.getTokens(),
                   listPowersOfTwo(target.warpSize)) &&
           isOneOf("rows", kernel.getRows(),
                   listPowersOfTwo(target.warpSize / kernel.getTokens())) &&
           isWithin("warps", kernel.getWarps(), 1,
                    target.threadsPerBlock / target.warpSize);
  }

  bool isLegal(Bf16x3ProductAttr kernel) const {
    return isOneOf("tile", kernel.getTile(),
                   {gen::bf16x3Side, int64_t{2} * gen::bf16x3Side});
  }

  bool isLegal(MatvecAttr kernel) const {
    if (kernel.getReroutes() && !findRouter(matmul))
      return refuse(
          "reroutes must be false unless the ids come from a moe.route");
    CombineOp sum = findSlotSum(matmul);
    gen::PackedMatrix matrix = gen::packedMatrices(target, matmul).front();
    if (kernel.getSumsSlots() &&
        !(sum && sum.getNumSlots() <= gen::mostSummedSlots(target, matrix)))
      return refuse("sums_slots must be false unless the only user is a "
                    "moe.combine of up to " +
                    Twine(gen::mostSummedSlots(target, matrix)) + " slots");
    int64_t summed = kernel.getSumsSlots() ? sum.getNumSlots() : 1;
    if (!isWithin("slices", kernel.getSlices(), gen::fewestMatvecSlices(matrix),
                  gen::mostMatvecSlices(target, matrix, summed)))
      return false;
    // A batch is unrolled, and more would not fit the registers anyway.
    constexpr int64_t longestBatch = 32;
    int64_t tiles =
        llvm::divideCeilSigned(matrix.depthSteps(), kernel.getSlices());
    return isOneOf("batch", kernel.getBatch(),
                   listUpTo(longestBatch, 1,
                            [&](int64_t batch) { return tiles % batch == 0; }));
  }

  bool isLegal(MultistageGemmAttr kernel) const {
    constexpr int64_t mostStages = 8;
    gen::PackedMatrices matrices = gen::packedMatrices(target, matmul);
    if (kernel.getIntegers() && !gen::canMultiplyBytes(target, matrices))
      return refuse("integers must be false: they need sm_80 or later or dot "
                    "products, and weights with integer levels");
    auto fits = [&](int64_t height, int64_t stages) {
      return stages >= gen::fewestStages &&
             gen::fits(target, matrices,
                       MultistageGemmAttr::get(op->getContext(), height, stages,
                                               kernel.getIntegers()));
    };
    return isTileHeight(kernel.getTileHeight(),
                        [&](int64_t height) {
                          return fits(height, gen::fewestStages);
                        }) &&
           isOneOf("stages", kernel.getStages(),
                   listUpTo(mostStages, 1, [&](int64_t stages) {
                     return fits(kernel.getTileHeight(), stages);
                   }));
  }

  bool isLegal(WarpgroupGemmAttr kernel) const {
    gen::PackedMatrices matrices = gen::packedMatrices(target, matmul);
    if (kernel.getFp8() && !gen::canMultiplyFp8(matrices))
      return refuse("fp8 must be false: it needs weights of 8-bit floats with "
                    "one scale for 128 columns or more");
    int64_t steps =
        gen::countDepthSteps(target, matrices, kernel.getTileHeight());
    int64_t mostParts =
        matmul.isDense() ? 1 : std::min<int64_t>(steps, gen::mostDepthParts);
    bool mayShare = kernel.getSplitK() == 1 && kernel.getClusterBlocks() == 1 &&
                    gen::fitsWarpgroups(target, matrices, gen::tileHeightStep,
                                        2, kernel.getFp8());
    if (!isWithin("resident_blocks", kernel.getResidentBlocks(), 1,
                  mayShare ? 2 : 1) ||
        !isTileHeight(kernel.getTileHeight(),
                      [&](int64_t height) {
                        return gen::fitsWarpgroups(target, matrices, height,
                                                   kernel.getResidentBlocks(),
                                                   kernel.getFp8());
                      }) ||
        !isWithin("split_k", kernel.getSplitK(), 1, mostParts))
      return false;
    bool mayCluster = !matmul.isDense() &&
                      steps / kernel.getSplitK() > gen::mostWarpgroupStages;
    if (!isWithin("cluster_blocks", kernel.getClusterBlocks(), 1,
                  mayCluster ? 2 : 1))
      return false;
    if (kernel.getSplitK() == 1)
      return (!kernel.getSplitJobs() && !kernel.getPartsOverlap()) ||
             refuse("split_jobs and parts_overlap need a split_k above 1");
    // Overlapping parts change the order of a sum, and no token's bits may
    // depend on whether another's experts got its job split.
    int64_t fewest = kernel.getPartsOverlap()
                         ? gen::countWarpgroupJobs(matmul, matrices, kernel,
                                                   range.getMaxTokens())
                         : 1;
    if (fewest > gen::mostSplitJobs)
      return refuse("parts_overlap must be false for so many tokens");
    return isWithin("split_jobs", kernel.getSplitJobs(), fewest,
                    gen::mostSplitJobs);
  }

  Operation *op;
  mutable GroupedMatmulOp matmul;
  const Target &target;
  RangeAttr range;
};

} // namespace

LogicalResult checkSchedule(Operation *op, const Target &target,
                            int64_t maxTokens) {
  ScheduleAttr schedule = getSchedule(op);
  if (!schedule)
    return op->emitOpError("has no schedule; run --moe-assign-schedules");
  maxTokens =
      getFixedTokens(op->getParentOfType<func::FuncOp>()).value_or(maxTokens);
  if (int64_t end = schedule.getRanges().back().getMaxTokens();
      end != maxTokens)
    return op->emitOpError()
           << "has a schedule that ends at " << end
           << " tokens, but it must end at the longest batch, " << maxTokens;
  return success(llvm::all_of(schedule.getRanges(), [&](RangeAttr range) {
    return RangeChecker(op, target, range).isLegal();
  }));
}

} // namespace moe
