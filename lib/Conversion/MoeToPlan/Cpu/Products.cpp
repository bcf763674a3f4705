#include "Products.h"

#include "moe/KernelGen/Cpu/Matmul.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

/// The weights that a block reads at one token: some microseconds of work.
static constexpr int64_t blockWeightBytes = 96 << 10;
/// The grid grows by its size at one token for each this many.
static constexpr int64_t tokensPerGrid = 32;
/// The activations that a block rounds.
static constexpr int64_t roundingBlockElements = 16384;

/// The number of blocks for the weights of `experts` experts.
static int64_t countBlocks(const CpuMatmul &matmul, int64_t partColumns,
                           int64_t experts) {
  int64_t partBytes = 1;
  for (const CpuMatmul::Weight &weight : matmul.weights)
    partBytes += partColumns * weight.format->rowBytes(matmul.depth);
  int64_t parts = experts * llvm::divideCeilSigned(matmul.columns, partColumns);
  return llvm::divideCeilSigned(
      parts, std::max<int64_t>(1, blockWeightBytes / partBytes));
}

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
  builder.launch("round_rows", {}, {.perToken = blocks, .divisor = share},
                 {reads(source), writes(rounded.memory)},
                 [&](ArrayRef<Val> pointers, Val tokens) {
                   Val first = wide(blockId()) * share;
                   forRange(first, min(first + share, wide(tokens) * blocks), 1,
                            [&](Val i) {
                              layout.round(pointers[0] + i * (roundedBlock * 4),
                                           pointers[1] + i * layout.blockBytes);
                            });
                 });
  return rounded;
}

void launchFloatMatMul(PlanBuilder &builder, Value weight, Value input,
                       const Placed &result) {
  CpuMatmul matmul{.isa = &getInstructionSet(builder.getTarget()),
                   .weights = {describeWeight(weight, 0)},
                   .depth = getShape(weight).back(),
                   .columns = result.type.getShape().back()};
  bool perToken = hasTokens(result.type);
  int64_t rows = getStaticElements(result.type) / matmul.columns;
  int64_t blocks = countBlocks(matmul, floatPartColumns, 1);
  plan::Grid grid =
      perToken ? plan::Grid{rows, tokensPerGrid, blocks}
               : plan::Grid::constant(
                     llvm::divideCeilSigned(rows, tokensPerGrid) * blocks);
  SmallVector<Use> uses{reads(builder.getDense(input)),
                        reads(builder.getDense(weight)),
                        writes(result.storage.memory)};
  builder.launch("mul_mat", {}, grid, uses,
                 [&](ArrayRef<Val> pointers, Val tokens) {
                   emitFloatMatmul(
                       matmul,
                       {.tiles = {.rows = wide(rows) * (perToken ? tokens : 1)},
                        .input = pointers[0],
                        .weights = pointers[1],
                        .result = pointers[2]},
                       [](const Vals &sums, Val, Val, Val) { return sums[0]; });
                 });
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
  described.firstRow -= skipped;
  described.rowsPerExpert =
      llvm::alignTo(described.rowsPerExpert - skipped, integerPartColumns);
  return builder.getPackedWeight(weight, "strips from " + Twine(skipped), [&] {
    return describePacking(builder, weight, skipped, described.rowsPerExpert);
  });
}

void launchGroupedMatmul(PlanBuilder &builder, const GroupedLaunch &launch) {
  GroupedMatmulOp op = launch.op;
  CpuMatmul matmul{.isa = &getInstructionSet(builder.getTarget()),
                   .depth = op.getDepth(),
                   .columns = op.getNumColumns()};
  SmallVector<Use> uses{reads(launch.input ? launch.input->memory
                                           : builder.getDense(op.getInput()))};
  for (auto [weight, first] : llvm::zip(op.getWeights(), op.getRowOffsets())) {
    matmul.weights.push_back(describeWeight(weight, first));
    uses.push_back(reads(launch.input
                             ? getStrips(builder, weight, matmul.weights.back())
                             : builder.getDense(weight)));
  }
  for (Value extra : op.getExtras())
    uses.push_back(reads(builder.getDense(extra)));
  int64_t slots = 1;
  if (SortOp sort = op.getSort()) {
    slots = sort.getNumSlots();
    matmul.rowsPerInput = slots / getShape(op.getInput())[1];
    uses.push_back(reads(launch.sorted.order));
    uses.push_back(reads(launch.sorted.tiles));
  }
  uses.push_back(writes(launch.result ? launch.result->memory
                                      : builder.getDestination(op)));

  int64_t blocks = countBlocks(
      matmul, launch.input ? integerPartColumns : floatPartColumns, slots);
  builder.launch(
      "grouped_matmul", {}, {1, tokensPerGrid, blocks}, uses,
      [&](ArrayRef<Val> pointers, Val tokens) {
        CpuMatmul::Operands operands{.tiles = {.rows = wide(tokens) * slots}};
        operands.input = pointers.consume_front();
        operands.result = pointers.consume_back();
        if (!op.isDense()) {
          operands.tiles.table = pointers.consume_back();
          operands.tiles.order = pointers.consume_back();
        }
        operands.weights = pointers.take_front(matmul.weights.size());
        ArrayRef<Val> extras = pointers.drop_front(matmul.weights.size());
        auto finish = [&](const Vals &sums, Val expert, Val pair, Val column) {
          return finishElement(op, sums, extras, expert, pair, column);
        };
        if (!launch.input)
          return emitFloatMatmul(matmul, operands, finish);
        emitIntegerMatmul(matmul, launch.input->layout,
                          launch.result ? &launch.result->layout : nullptr,
                          operands, finish);
      });
}

} // namespace moe
