#include "moe/KernelGen/Atoms/ByteDot.h"

#include "moe/KernelGen/Builder/Vectors.h"

using namespace mlir;

namespace moe::gen {

using Dot = InstructionSet::Dot;

static std::pair<int, int> getLevelRange(const Format &format) {
  if (format.codebook.empty())
    return {format.level(0), format.level((1 << format.elementBits) - 1)};
  auto [lowest, highest] = std::ranges::minmax(format.codebook);
  return {lowest, highest};
}

bool ByteDot::supports(const InstructionSet &isa, const Format &format) {
  if (isa.dot == Dot::None || format.element.encoding != Encoding::Code)
    return false;
  auto [lowest, highest] = getLevelRange(format);
  return lowest >= INT8_MIN && highest <= INT8_MAX;
}

ByteDot::ByteDot(const InstructionSet &isa, const Format &format)
    : isa(&isa), format(&format), group(32) {
  for (const Field &field :
       llvm::concat<const Field>(format.scale, format.offset))
    group = std::min(group, field.period);
  if (format.zero)
    group = std::min(group, format.zero->period);

  auto [lowest, highest] = getLevelRange(format);
  if (isa.dot == Dot::Pairs) {
    // Each half of a lane gets the products of half of the group.
    int longest = 2 * INT16_MAX / (INT8_MAX * std::max(-lowest, highest));
    sumsInHalves = longest >= 16;
    if (sumsInHalves && longest < group)
      group = 16;
    movesSigns = !sumsInHalves && 2 * INT8_MAX * (highest - lowest) > INT16_MAX;
  }
  if (!movesSigns && isa.dot != Dot::SignedQuads)
    bias = std::max(0, -lowest);
}

template <typename Op>
static Val bytewise(Val a, Val b) {
  return Op::create(builder(), a.value(), b.value()).getResult();
}

static Val dotPairs(Val a, Val b) {
  Type lane = integer(16 * byteSize(a.type()) / a.lanes());
  return kern::DotPairsOp::create(builder(), vectorOf(a.lanes() / 2, lane),
                                  a.value(), b.value())
      .getResult();
}

static Val asBytes(Val quads) {
  return bitcast(quads, vectorOf(4 * quads.lanes(), i8()));
}

Val lookUpBytes(const InstructionSet &isa, function_ref<int8_t(size_t)> entry,
                Val positions) {
  // x86 looks up within each 16 bytes of a register.
  SmallVector<int64_t> entries;
  for (size_t i = 0; i < 4 * static_cast<size_t>(isa.lanes); ++i)
    entries.push_back(entry(i % 16));
  Val table = constantVector(i8(), entries);
  Vals registers = splitLanes(positions, isa.lanes);
  for (Val &quads : registers)
    quads = bitcast(bytewise<kern::LookUpBytesOp>(table, asBytes(quads)),
                    quads.type());
  return joinLanes(registers);
}

Val ByteDot::toOperand(Val codes) const {
  if (format->codebook.empty())
    return bitcast(asBytes(codes) + (bias - format->zeroPoint), codes.type());
  auto level = [&](size_t code) {
    return static_cast<int8_t>(
        format->codebook[code % format->codebook.size()] + bias);
  };
  return lookUpBytes(*isa, level, codes);
}

Val ByteDot::makeSeed(Val sumsByPosition) const {
  Val seeds = sumsByPosition * -bias;
  if (!sumsInHalves)
    return sumLanes(seeds);
  return ((seeds[0] + seeds[1]) & 0xffff) | ((seeds[2] + seeds[3]) << 16);
}

static Val addHalves(Val halves) {
  return dotPairs(halves, constant(halves.type(), 1));
}

Val ByteDot::accumulate(Val sum, Val weights, Val activations) const {
  if (isa->dot != Dot::Pairs)
    return kern::DotQuadsOp::create(builder(), weights.value(),
                                    activations.value(), sum.value(),
                                    isa->dot == Dot::UnsignedQuads)
        .getResult();
  // Without the pins LLVM reorders a chain of integer additions until all of
  // its terms are live at once.
  if (sumsInHalves)
    return pin(sum + dotPairs(weights, activations));
  if (!movesSigns)
    return pin(sum + addHalves(dotPairs(weights, activations)));
  auto timesSign = [&](Val bytes) {
    return bytewise<kern::ApplySignsOp>(bytes, weights);
  };
  return pin(sum +
             addHalves(dotPairs(timesSign(weights), timesSign(activations))));
}

Vals ByteDot::multiply(int width, function_ref<Val(int)> operand,
                       ArrayRef<Val> rows, ArrayRef<Val> seeds) const {
  Type words = vectorOf(isa->lanes, i32());
  Type sumType = sumsInHalves ? vectorOf(2 * isa->lanes, i16()) : words;
  SmallVector<Vals> sums;
  for (size_t row = 0; row < rows.size(); ++row) {
    Val seed = seeds.empty() ? Val(0) : seeds[row];
    sums.emplace_back(width / isa->lanes, bitcast(seed.as(words), sumType));
  }
  auto broadcast = [&](Val row, int quad) -> Val {
    if (isa->dot != Dot::SignedQuads)
      return loadAt(i32(), row, quad).as(words);
    // NEON multiplies by a lane of a register.
    return pickLanes(load(words, row + quad / isa->lanes * byteSize(words)),
                     SmallVector<int64_t>(isa->lanes, quad % isa->lanes));
  };
  for (int quad = 0; quad < group / 4; ++quad) {
    Vals weights = splitLanes(operand(quad), isa->lanes);
    for (Val &part : weights)
      part = asBytes(part);
    for (auto [row, rowSums] : llvm::zip(rows, sums)) {
      Val activations = asBytes(broadcast(row, quad));
      for (auto [sum, part] : llvm::zip(rowSums, weights))
        sum = accumulate(sum, part, activations);
    }
  }
  Vals products;
  for (Vals &rowSums : sums) {
    if (sumsInHalves)
      llvm::transform(rowSums, rowSums.begin(), addHalves);
    products.push_back(joinLanes(rowSums));
  }
  return products;
}

} // namespace moe::gen
