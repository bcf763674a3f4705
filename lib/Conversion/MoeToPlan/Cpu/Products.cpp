#include "Products.h"

#include "moe/KernelGen/Cpu/Matmul.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

/// The grid grows by its size at one token for each this many.
static constexpr int64_t tokensPerGrid = 32;
/// Their parts are narrow, and nothing prefetches a block's first.
static constexpr int64_t tokensPerFloatGrid = 256;
/// The activations that a block rounds.
static constexpr int64_t roundingBlockElements = 16384;

static int64_t getRowsPerExpert(Value weight) {
  ArrayRef<int64_t> shape = getShape(weight);
  return shape.size() > 1 ? shape[shape.size() - 2] : 1;
}

static CpuMatmul::Weight describeWeight(Value weight, int64_t firstRow) {
  return {getFormat(weight.getType()), getRowsPerExpert(weight), firstRow};
}

RoundedMemory allocateRounded(PlanBuilder &builder, Value value,
                              const RoundedRows &layout) {
  int64_t bytes = layout.rowBytes(getStaticElements(getTensorType(value)));
  return {layout, builder.allocate("rounded", {.perToken = bytes})};
}

RoundedMemory launchRounding(PlanBuilder &builder, Value value,
                             const RoundedRows &layout) {
  Value source = builder.getDense(value);
  RoundedMemory rounded = allocateRounded(builder, value, layout);
  int64_t blocks = getStaticElements(getTensorType(value)) / roundedBlock;
  int64_t share = roundingBlockElements / roundedBlock;
  auto body = [&](Launch &launch, Val tokens) {
    Val from = launch.read(source);
    Val to = launch.write(rounded.memory);
    Val first = wide(blockId()) * share;
    forRange(first, min(first + share, wide(tokens) * blocks), 1, [&](Val i) {
      layout.round(from + i * (roundedBlock * 4), to + i * layout.blockBytes);
    });
  };
  builder.launch({builder.getLoc(),
                  "round_rows",
                  {},
                  {.perToken = blocks, .divisor = share},
                  body});
  return rounded;
}

void launchFloatMatMul(PlanBuilder &builder, CpuProductAttr kernel,
                       Value weight, Value input, const Placed &result) {
  CpuMatmul matmul{.isa = &getInstructionSet(builder.getTarget()),
                   .weights = {describeWeight(weight, 0)},
                   .depth = getShape(weight).back(),
                   .columns = result.type.getShape().back()};
  bool perToken = hasTokens(result.type);
  int64_t rows = getStaticElements(result.type) / matmul.columns;
  int64_t blocks = kernel.getBlocks();
  plan::Grid grid =
      perToken ? plan::Grid{rows, tokensPerGrid, blocks}
               : plan::Grid::constant(
                     llvm::divideCeilSigned(rows, tokensPerGrid) * blocks);
  Value inputMemory = builder.getDense(input);
  Value weightMemory = builder.getDense(weight);
  auto body = [&](Launch &launch, Val tokens) {
    emitFloatMatmul(matmul,
                    {.tiles = {.rows = wide(rows) * (perToken ? tokens : 1)},
                     .input = launch.read(inputMemory),
                     .weights = launch.read(weightMemory),
                     .result = launch.write(result.storage.memory)},
                    [](const Vals &sums, Val, Val, Val) { return sums[0]; });
  };
  builder.launch({builder.getLoc(), "mul_mat", {}, grid, body});
}

/// Packs each expert's rows from `firstRow` on, padded to `paddedRows`.
static Packing describePacking(PlanBuilder &builder, Value weight,
                               int64_t firstRow, int64_t paddedRows) {
  const Format &format = *getFormat(weight.getType());
  StripLayout layout(getInstructionSet(builder.getTarget()), format);
  int64_t depth = getShape(weight).back();
  int64_t rows = getRowsPerExpert(weight);
  int64_t strips = paddedRows / layout.width;
  auto packStrip = [&](ArrayRef<Val> pointers, Val) {
    Val strip = wide(blockId());
    forRange(layout.width, [&](Val lane) {
      // The padding repeats the last row, and its results are never stored.
      Val row = min(firstRow + strip % strips * layout.width + lane, rows - 1);
      layout.packRow(
          pointers[0] + (strip / strips * rows + row) * format.rowBytes(depth),
          depth, pointers[1] + strip * layout.stripBytes(depth), lane);
    });
  };
  return {buildKernel(builder.getLoc(), "pack_strips", 2, {}, packStrip),
          {strips},
          getStaticElements(getTensorType(weight)) / depth / rows,
          strips * layout.stripBytes(depth)};
}

/// Updates `described` to the packed form. The gate and up of a merged tensor
/// share one, if whole parts lie between them.
static Value getStrips(PlanBuilder &builder, Value weight,
                       CpuMatmul::Weight &described) {
  int64_t skipped = described.firstRow % integerPartColumns;
  described.isPacked = true;
  described.firstRow -= skipped;
  described.rowsPerExpert =
      llvm::alignTo(described.rowsPerExpert - skipped, integerPartColumns);
  return builder.getPackedWeight(weight, "strips from " + Twine(skipped), [&] {
    return describePacking(builder, weight, skipped, described.rowsPerExpert);
  });
}

void launchGroupedMatmul(PlanBuilder &builder, const GroupedLaunch &grouped) {
  GroupedMatmulOp op = grouped.op;
  CpuMatmul matmul{.isa = &getInstructionSet(builder.getTarget()),
                   .depth = op.getDepth(),
                   .columns = op.getNumColumns()};
  Value input =
      grouped.input ? grouped.input->memory : builder.getDense(op.getInput());
  SmallVector<Value> weights;
  for (auto [weight, first, layout] :
       llvm::zip(op.getWeights(), op.getRowOffsets(), getLayouts(op))) {
    matmul.weights.push_back(describeWeight(weight, first));
    if (isa<StripsAttr>(layout))
      weights.push_back(getStrips(builder, weight, matmul.weights.back()));
    else
      weights.push_back(isOffloaded(op) ? builder.getHostWeight(weight)
                                        : builder.getDense(weight));
  }
  SmallVector<Value> extras;
  for (Value extra : op.getExtras())
    extras.push_back(builder.getDense(extra));
  int64_t slots = op.isDense() ? 1 : op.getSort().getNumSlots();
  if (!op.isDense())
    matmul.rowsPerInput = slots / getShape(op.getInput())[1];
  Value result =
      grouped.result ? grouped.result->memory : builder.getDestination(op);

  auto body = [&](Launch &launch, Val tokens) {
    auto read = [&](Value buffer) { return launch.read(buffer); };
    CpuMatmul::Operands operands{.tiles = {.rows = wide(tokens) * slots},
                                 .input = read(input)};
    Vals weightPointers = llvm::map_to_vector<4>(weights, read);
    Vals extraPointers = llvm::map_to_vector<4>(extras, read);
    operands.weights = weightPointers;
    operands.tiles.order = read(grouped.sorted.order);
    operands.tiles.table = read(grouped.sorted.tiles);
    operands.result = launch.write(result);
    auto finish = [&](const Vals &sums, Val expert, Val pair, Val column) {
      return finishElement(op, sums, extraPointers, expert, pair, column);
    };
    if (!grouped.input)
      return emitFloatMatmul(matmul, operands, finish);
    emitIntegerMatmul(matmul, grouped.input->layout,
                      grouped.result ? &grouped.result->layout : nullptr,
                      operands, finish);
  };
  builder.launch({builder.getLoc(),
                  "grouped_matmul",
                  {},
                  {1, grouped.input ? tokensPerGrid : tokensPerFloatGrid,
                   grouped.kernel.getBlocks()},
                  body});
}

} // namespace moe
