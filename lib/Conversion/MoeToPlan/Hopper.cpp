// Chooses Hopper's kernels for the fused ops.

#include "moe/Conversion/MoeToPlan/TargetLowering.h"
#include "moe/KernelGen/Gpu/Matmul.h"
#include "moe/KernelGen/Gpu/Rows.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {
namespace gen {
int knob(const char *name, int fallback);
}
namespace {

using gen::ColumnOrder;

/// The GEMM's bf16 rows, sorted by expert unless it is dense.
constexpr StringLiteral naturalRows = "bf16 rows";
constexpr StringLiteral operandRows = "bf16 operand rows";
/// A matvec that runs as a part of the combine that uses it.
constexpr StringLiteral deferredMatvec = "deferred matvec";

constexpr int64_t mostSummedSlots = 64;

/// The matvec reads an expert once for each pair, and needs no sort. That wins
/// until pairs often share an expert.
int64_t mostMatvecTokens(func::FuncOp function) {
  int64_t tokens = 8;
  function.walk([&](SortOp sort) {
    int64_t halfTheExperts = static_cast<int64_t>(sort.getExperts()) / 2;
    tokens = std::min(tokens, halfTheExperts / sort.getNumSlots());
  });
  return gen::knob("FEW", std::max<int64_t>(tokens, 1));
}

/// Both paths share the packed weights, so this depends on the graph alone.
ColumnOrder resultOrderOf(GroupedMatmulOp op) {
  bool feedsOnlyMatmuls = llvm::all_of(op->getUses(), [&](OpOperand &use) {
    auto user = dyn_cast<GroupedMatmulOp>(use.getOwner());
    return user && &use == &user.getInputMutable() &&
           user.getGroups() == op.getGroups();
  });
  return feedsOnlyMatmuls ? ColumnOrder::Operand : ColumnOrder::Natural;
}

int tileHeightOf(GroupedMatmulOp op) {
  return gen::hopperTileHeight(gen::packedMatrices(op, resultOrderOf(op)));
}

class HopperVariant : public VariantLowering {
public:
  explicit HopperVariant(PlanBuilder &plan) : plan(plan) {}

  bool lower(Operation *op) override {
    return TypeSwitch<Operation *, bool>(op)
        .Case([&](MulMatOp product) { return lowerMulMat(product); })
        .Case<RouteOp, SortOp, SortTablesOp, GroupedMatmulOp, CombineOp>(
            [&](auto fused) {
              lowerFused(fused);
              return true;
            })
        .Default(false);
  }

  void materialize(Value value, Value destination) override {
    auto op = value.getDefiningOp<GroupedMatmulOp>();
    if (hasLayout(value, deferredMatvec)) {
      launchMatvec(op, destination, std::nullopt);
      return;
    }
    launch(gen::sumRows(
        op.getLoc(),
        {.width = op.getNumColumns(),
         .resultsPerToken = op.isDense() ? 1 : op.getSort().getNumSlots(),
         .source = rowsOf(value),
         .result = destination}));
  }

private:
  void launch(const gen::Launch &generated) {
    SmallVector<Use> uses;
    for (auto [buffer, isWritten] : generated.operands) {
      uses.push_back(isWritten ? writes(buffer) : reads(buffer));
      if (!isWritten)
        alreadyRead.insert(buffer);
    }
    plan.launch(generated.kernel, generated.grid, uses);
  }

  bool hasLayout(Value value, StringRef layout) const {
    const Storage *storage = plan.findStorage(value);
    return storage && storage->layout == layout;
  }

  Value denseOrNull(Value value) {
    return value ? plan.getDense(value) : value;
  }

  SmallVector<Value, 2> dense(ValueRange values) {
    return llvm::map_to_vector<2>(
        values, [&](Value value) { return plan.getDense(value); });
  }

  gen::Rows rowsOf(Value value) {
    if (!hasLayout(value, naturalRows))
      return {plan.getDense(value)};
    auto op = value.getDefiningOp<GroupedMatmulOp>();
    return {plan.findStorage(value)->memory, /*fromGemm=*/true,
            op.isDense() ? Value() : sortedBy(op.getSort()).position};
  }

  void multiplyExactly(Value weight, Value input, Value result) {
    int64_t depth = getShape(weight).back();
    gen::ExactProduct product{getFormat(weight.getType()),
                              getStaticElements(getTensorType(weight)) / depth,
                              depth,
                              plan.getDense(weight),
                              plan.getDense(input),
                              result};
    launch(gen::multiplyExactly(plan.getLoc(), product, plan.getMinTokens()));
  }

  bool lowerMulMat(MulMatOp op) {
    RankedTensorType input = op.getInput().getType();
    if (!hasTokens(input) || hasTokens(op.getWeight().getType()) ||
        getStaticElements(input) != input.getShape().back())
      return false;
    multiplyExactly(op.getWeight(), op.getInput(), plan.getDestination(op));
    return true;
  }

  void lowerFused(RouteOp op) {
    Value logits;
    if (op.getRouter()) {
      logits = plan.allocate("logits", {0, 4 * op.getNumExperts()});
      multiplyExactly(op.getRouter(), op.getInput(), logits);
    } else {
      logits = plan.getDense(op.getInput());
    }
    launch(gen::chooseExperts(op, {logits, denseOrNull(op.getLogitBias()),
                                   denseOrNull(op.getSelectionBias()),
                                   denseOrNull(op.getGivenIds()),
                                   plan.getDestination(op.getIds()),
                                   plan.getDestination(op.getWeights())}));
  }

  /// The sort runs when a GEMM first needs it.
  void lowerFused(SortOp) {}

  gen::SortedPairs sortedBy(SortOp sort) {
    gen::SortedPairs &sorted = sorts[sort];
    if (sorted.order)
      return sorted;
    sorted.tileHeight = std::numeric_limits<int>::max();
    for (Operation *user : sort->getUsers())
      if (auto matmul = dyn_cast<GroupedMatmulOp>(user))
        sorted.tileHeight = std::min(sorted.tileHeight, tileHeightOf(matmul));
    plan::Affine perPair{0, 4 * sort.getNumSlots()};
    sorted.order = plan.allocate("order", perPair);
    sorted.position = plan.allocate("position", perPair);
    sorted.tiles =
        plan.allocate("tiles", gen::tileTableSize(sort, sorted.tileHeight));
    launchSort(sort, sorted);
    return sorts[sort];
  }

  void launchSort(SortOp sort, gen::SortedPairs tables) {
    launch(gen::sortPairs(sort, plan.getDense(sort.getIds()), tables,
                          plan.getMaxTokens()));
  }

  void lowerFused(SortTablesOp op) {
    launchSort(op.getSort(), {plan.getDestination(op.getOrder()),
                              plan.getDestination(op.getPosition()),
                              plan.getDestination(op.getCounts())});
  }

  Value packedWeight(GroupedMatmulOp op, unsigned index,
                     const gen::PackedMatrix &matrix) {
    Value weight = op.getWeights()[index];
    ArrayRef<int64_t> shape = getShape(weight);
    int64_t firstRow = op.getRowOffsets()[index];
    std::string key =
        llvm::formatv("rows {0}+{1} depth {2} tiles {3} order {4}", firstRow,
                      matrix.rows, matrix.tile.depth, matrix.tilesPerWarp,
                      static_cast<int>(matrix.resultOrder));
    return plan.getPackedWeight(weight, key, [&] {
      int64_t experts = op.isDense() ? 1 : shape.front();
      int64_t rows =
          getStaticElements(getTensorType(weight)) / matrix.columns / experts;
      auto [kernel, grid] =
          gen::packWeights(op.getLoc(), matrix, rows, firstRow);
      return Packing{kernel, grid, experts, matrix.expertBytes()};
    });
  }

  gen::Matmul describe(GroupedMatmulOp op, Value input, Value result) {
    gen::Matmul matmul{.op = op,
                       .matrices = gen::packedMatrices(op, resultOrderOf(op)),
                       .extras = dense(op.getExtras()),
                       .input = input,
                       .result = result};
    for (auto [index, matrix] : llvm::enumerate(matmul.matrices))
      matmul.weights.push_back(packedWeight(op, index, matrix));
    return matmul;
  }

  void launchMatvec(GroupedMatmulOp op, Value result,
                    std::optional<gen::SlotSum> slotSum) {
    gen::Matmul matmul = describe(op, plan.getDense(op.getInput()), result);
    Value ids = op.isDense() ? Value() : plan.getDense(op.getSort().getIds());
    // What an earlier launch has read was written before that launch.
    launch(
        gen::groupedMatvec(matmul, {ids, alreadyRead.contains(ids),
                                    std::move(slotSum), plan.getMinTokens()}));
  }

  Value stagedInput(GroupedMatmulOp op) {
    Value source = plan.getDense(op.getInput());
    int64_t depth = op.getDepth();
    int64_t rows = getStaticElements(op.getInput().getType()) / depth;
    Value &staged = stagedInputs[{source, rows, depth}];
    if (!staged) {
      staged = plan.allocate("staged", {0, rows * gen::paddedWidth(depth) * 2});
      launch(gen::stageOperand(op.getLoc(), source, staged, rows, depth));
    }
    return staged;
  }

  void launchGemm(GroupedMatmulOp op) {
    gen::SortedPairs sorted =
        op.isDense() ? gen::SortedPairs{.tileHeight = tileHeightOf(op)}
                     : sortedBy(op.getSort());
    bool inputIsSorted = hasLayout(op.getInput(), operandRows);
    Value input = inputIsSorted ? plan.findStorage(op.getInput())->memory
                                : stagedInput(op);
    bool feedsMatmuls = resultOrderOf(op) == ColumnOrder::Operand;
    int64_t rows = op.isDense() ? 1 : op.getSort().getNumSlots();
    Value result =
        plan.allocate(feedsMatmuls ? "hidden" : "products",
                      {0, rows * gen::paddedWidth(op.getNumColumns()) * 2});
    launch(gen::hopperGemm(describe(op, input, result), sorted, inputIsSorted));
    plan.bindPrivate(op, feedsMatmuls ? operandRows : naturalRows, result);
  }

  void lowerFused(GroupedMatmulOp op) {
    if (!takesMatvec)
      takesMatvec = plan.getMaxTokens() <=
                    mostMatvecTokens(op->getParentOfType<func::FuncOp>());
    if (!*takesMatvec) {
      launchGemm(op);
      return;
    }
    auto combine =
        op->hasOneUse() ? dyn_cast<CombineOp>(*op->user_begin()) : CombineOp();
    if (combine && combine.getSource() == op &&
        combine.getNumSlots() <= mostSummedSlots)
      plan.bindPrivate(op, deferredMatvec);
    else
      launchMatvec(op, plan.getDestination(op), std::nullopt);
  }

  void lowerFused(CombineOp op) {
    if (hasLayout(op.getSource(), deferredMatvec)) {
      gen::SlotSum slotSum{dense(op.getFactors()), dense(op.getAddends())};
      launchMatvec(op.getSource().getDefiningOp<GroupedMatmulOp>(),
                   plan.getDestination(op), slotSum);
      return;
    }
    gen::WeightedSum sum{.width = op.getWidth(),
                         .slots = op.getNumSlots(),
                         .source = rowsOf(op.getSource()),
                         .factors = dense(op.getFactors())};
    for (Value addend : op.getAddends())
      sum.addends.push_back(rowsOf(addend));
    sum.result = plan.getDestination(op);
    launch(gen::sumRows(op.getLoc(), sum));
  }

  PlanBuilder &plan;
  std::optional<bool> takesMatvec;
  DenseMap<Operation *, gen::SortedPairs> sorts;
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> stagedInputs;
  DenseSet<Value> alreadyRead;
};

class HopperLowering : public TargetLowering {
public:
  /// Besides the two paths, the matvec and the router split their work by T.
  SmallVector<int64_t> getVariantStarts(func::FuncOp function) const override {
    return {2, mostMatvecTokens(function) + 1, 64, 768};
  }

  std::unique_ptr<VariantLowering>
  beginVariant(PlanBuilder &builder) const override {
    return std::make_unique<HopperVariant>(builder);
  }
};

} // namespace

std::unique_ptr<TargetLowering> createHopperLowering(const Schedule &) {
  return std::make_unique<HopperLowering>();
}

} // namespace moe
