// The encodings that a matmul may read and write, and the pass that picks them.

#include "Ranges.h"
#include "moe/Schedule/Checks.h"
#include "moe/Schedule/Graph.h"
#include "moe/Schedule/Passes.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_ASSIGNENCODINGSPASS
#include "moe/Schedule/Passes.h.inc"

namespace {

using Encodings = SmallVector<RowsAttr, 2>;

/// What is legal for one op at one token count. Each list has the best first.
class Choices {
public:
  Choices(GroupedMatmulOp op, const Target &target, int64_t tokens)
      : op(op), target(target), tokens(tokens),
        kernel(getSchedule(op).at(tokens).getKernel()), types(op) {}

  Encodings inputs() {
    if (!target.isGPU())
      return {canMultiplyIntegers(op, target) ? blocks() : plain()};
    GroupedMatmulOp producer = findProducer(op);
    RowsAttr given = producer && takesSchedule(producer, target)
                         ? Choices(producer, target, tokens).outputs().front()
                         : plain();
    auto warpgroups = dyn_cast<WarpgroupGemmAttr>(kernel);
    bool decodes = warpgroups && decodesInWarpgroups(op, target);
    // No kernel undoes the permutation.
    if (given.has(RowTraits::Permuted) && !decodes)
      return {};
    if (isa<MatvecAttr>(kernel)) {
      Value port = findNarrowPort(op.getInput());
      return port ? Encodings{RowsAttr::get(
                                  getTensorType(port).getElementType()),
                              plain()}
                  : Encodings{plain()};
    }
    Type operand = tiles().getOperand();
    RowTraits traits = RowTraits::Padded;
    if (decodes)
      traits |= RowTraits::Permuted;
    if (warpgroups && warpgroups.getFp8()) {
      operand = types.getType<Float8E4M3FNType>();
      traits |= RowTraits::RowScaled;
    } else if (!warpgroups && cast<MultistageGemmAttr>(kernel).getIntegers()) {
      operand = types.getI8Type();
      traits |= RowTraits::BlockScaled;
    } else if (!operand.isBF16()) {
      // f16 lacks the range of f32.
      operand = types.getF16Type();
      traits |= RowTraits::RowScaled;
    }
    RowsAttr unsorted = RowsAttr::get(operand, traits);
    RowsAttr sorted = RowsAttr::get(operand, traits | RowTraits::Sorted);
    if (given.has(RowTraits::Sorted))
      return given.has(RowTraits::Permuted) ? Encodings{sorted}
                                            : Encodings{sorted, unsorted};
    if (!warpgroups || op.isDense())
      return {unsorted};
    return gainsFromSorting(warpgroups) ? Encodings{sorted, unsorted}
                                        : Encodings{unsorted, sorted};
  }

  Encodings outputs() {
    if (!target.isGPU())
      return canMultiplyIntegers(op, target) && feedsOnlyIntegers()
                 ? Encodings{blocks(), plain()}
                 : Encodings{plain()};
    if (isa<MatvecAttr>(kernel))
      return {plain()};
    RowTraits traits = RowTraits::Padded;
    if (!op.isDense())
      traits |= RowTraits::Sorted;
    if (tiles().getResults() == ColumnOrder::Permuted)
      traits |= RowTraits::Permuted;
    RowsAttr rounded = RowsAttr::get(types.getBF16Type(), traits);
    // Vulkan's are rounded again for the next GEMM, and ggml's are more exact.
    if (hasFineWeights(op) ||
        (target.isVulkan() &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<GroupedMatmulOp>)))
      return {RowsAttr::get(types.getF32Type(), traits), rounded};
    return {rounded};
  }

  InFlightDiagnostic refuse() {
    return op.emitOpError()
           << "has " << kernel << " at " << tokens << " tokens, ";
  }

  LogicalResult checkReadable() {
    if (!inputs().empty())
      return success();
    return refuse() << "but its input is permuted, which only "
                       "#moe.warpgroup_gemm reads, with packed weights; give "
                       "the producer a "
                       "#moe.matvec there, or tiles with natural results";
  }

private:
  RowsAttr plain() { return RowsAttr::get(types.getF32Type()); }
  RowsAttr blocks() {
    return RowsAttr::get(types.getI8Type(), RowTraits::BlockScaled);
  }
  TilesAttr tiles() { return cast<TilesAttr>(getLayouts(op)[0]); }

  /// Sorted rows come in bulk. A copy for each slot must meet enough weights to
  /// pay.
  bool gainsFromSorting(WarpgroupGemmAttr gemm) {
    constexpr int64_t fewestColumns = 3072;
    return !gemm.getStreamsWeights() &&
           op.getNumColumns() * std::ssize(op.getWeights()) >= fewestColumns;
  }

  bool feedsOnlyIntegers() {
    if (!op->hasOneUse())
      return false;
    OpOperand &use = *op->use_begin();
    auto user = dyn_cast<GroupedMatmulOp>(use.getOwner());
    return user && &use == &user.getInputMutable() &&
           canMultiplyIntegers(user, target);
  }

  GroupedMatmulOp op;
  const Target &target;
  int64_t tokens;
  Attribute kernel;
  Builder types;
};

/// A range is cut where its producer's kernel changes what it should read.
LogicalResult assignEncodings(GroupedMatmulOp op, const Target &target,
                              ArrayRef<int64_t> variantEnds) {
  SmallVector<RangeAttr> ranges;
  for (RangeAttr range : getSchedule(op).getRanges()) {
    SmallVector<RangeAttr> pieces;
    for (; !variantEnds.empty() && variantEnds.front() <= range.getMaxTokens();
         variantEnds.consume_front()) {
      Choices choices(op, target, variantEnds.front());
      if (failed(choices.checkReadable()))
        return failure();
      bool isGiven = range.getInput() != nullptr;
      appendRange(pieces, variantEnds.front(), range.getKernel(),
                  isGiven ? range.getInput() : choices.inputs().front(),
                  isGiven ? range.getOutput() : choices.outputs().front());
    }
    ranges.append(pieces);
  }
  op->setAttr(kScheduleAttr, ScheduleAttr::get(op.getContext(), ranges));
  return success();
}

struct AssignEncodings : impl::AssignEncodingsPassBase<AssignEncodings> {
  void runOnOperation() override {
    const Target *target = requireTarget(getOperation());
    std::optional<int64_t> maxTokens =
        target ? requireMaxTokens(getOperation()) : std::nullopt;
    if (!maxTokens)
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<int64_t> ends = findVariantEnds(function, *maxTokens);
      auto assign = [&](Operation *op) {
        if (failed(checkSchedule(op, *target, *maxTokens)))
          return failure();
        auto matmul = dyn_cast<GroupedMatmulOp>(op);
        return success(!matmul ||
                       (succeeded(assignEncodings(matmul, *target, ends)) &&
                        succeeded(checkEncodings(matmul, *target, ends))));
      };
      if (failed(forEachProduct(function, *target, assign)))
        return signalPassFailure();
    }
  }
};

} // namespace

LogicalResult checkEncodings(GroupedMatmulOp op, const Target &target,
                             ArrayRef<int64_t> variantEnds) {
  for (int64_t tokens : variantEnds) {
    RangeAttr range = getSchedule(op).at(tokens);
    if (!range.getInput() || !range.getOutput())
      return op.emitOpError("has no encodings; run --moe-assign-encodings");
    Choices choices(op, target, tokens);
    if (failed(choices.checkReadable()))
      return failure();
    for (auto [verb, own, legal] :
         {std::tuple("reads", range.getInput(), choices.inputs()),
          std::tuple("writes", range.getOutput(), choices.outputs())})
      if (!llvm::is_contained(legal, own))
        return choices.refuse()
               << "and " << verb << " " << own << ", but on " << target.name
               << " that must be one of: "
               << SmallVector<Attribute>(legal.begin(), legal.end())
               << "; or leave `reads` and `writes` out";
  }
  return success();
}

} // namespace moe
