#include "moe/KernelGen/Encodings/StripLayout.h"

#include "moe/KernelGen/Encodings/Decode.h"

using namespace mlir;

namespace moe::gen {

/// Decoding is bound by memory, and users choose a format for its size.
static constexpr int64_t maxGrowthPercent = 4;

bool StripLayout::supports(const InstructionSet &isa, const Format &format) {
  return ByteDot::supports(isa, format) &&
         100 * StripLayout(isa, format).blockBytes() <=
             (100 + maxGrowthPercent) * isa.stripWidth * format.blockBytes;
}

StripLayout::StripLayout(const InstructionSet &isa, const Format &format)
    : Strips(isa, format, isa.stripWidth) {
  for (const Field &field :
       llvm::concat<const Field>(format.scale, format.offset))
    addFactor(field);
  if (format.zero)
    addFactor(*format.zero);
  for (int bits = 8, codeShift = 0; bits > 0; bits /= 2) {
    if (!(format.elementBits & bits))
      continue;
    planes.push_back({bits, codeShift, stepBytes});
    codeShift += bits;
    stepBytes += width * roundedBlock * bits / 8;
  }
}

void StripLayout::addFactor(const Field &field) {
  bool isInHeader = holdsForBlock(field);
  int count = std::max(1, roundedBlock / field.period);
  bool isNibble = field.width == 4 && field.step == 1 && field.lowest == 0;
  int bits = count == 2 && isNibble ? 4 : encodedBits(field.encoding);
  int &bytes = isInHeader ? headerBytes : stepBytes;
  factors.push_back({&field, isInHeader, count, bits, bytes});
  bytes += width * count * bits / 8;
}

void StripLayout::packFactors(bool inHeader, Val block, Val index, Val target,
                              Val lane) const {
  for (const Factor &factor : factors) {
    if (factor.isInHeader != inHeader)
      continue;
    Vals values;
    for (int i = 0; i < factor.count; ++i)
      values.push_back(emitBlockExpr(factor.field->bits, block,
                                     index + i * factor.field->period));
    if (factor.bits == 4)
      values = {values[0] | (values[1] << 4)};
    for (auto [i, value] : llvm::enumerate(values))
      storeAt(convert(value, integer(std::max(factor.bits, 8))),
              target + factor.offset, lane + i * width);
  }
}

void StripLayout::packRow(Val row, int64_t depth, Val strip, Val lane) const {
  const Format &format = *dot.format;
  Val codes = stackMemory(format.blockSize);
  forRange(wide(depth / format.blockSize), [&](Val index) {
    Val block = row + index * format.blockBytes;
    Val header = strip + index * blockBytes();
    for (int first = 0; first < format.blockSize; first += 16)
      store(convert(emitRunExpr(format.element.bits, block, first, 16), i8()),
            codes + first);
    packFactors(/*inHeader=*/true, block, 0, header, lane);

    forRange(stepsPerBlock(), [&](Val step) {
      Val first = step * roundedBlock;
      Val target = header + (headerBytes + step * stepBytes);
      packFactors(/*inHeader=*/false, block, first, target, lane);
      for (auto [bits, codeShift, offset] : planes) {
        uint32_t mask = 0x01010101U * ((1U << bits) - 1);
        for (int word = 0, quad = 0; word < bits; ++word) {
          Val packed = constant(i32(), 0);
          for (int shift = 0; shift < 8; shift += bits) {
            Val quadCodes = loadAt(i32(), codes + first, quad++);
            packed = packed | (((quadCodes >> codeShift) & mask) << shift);
          }
          storeAt(packed, target + offset, lane + word * width);
        }
      }
    });
  });
}

Val StripLayout::loadField(const Field &field, Val base, int group) const {
  const Factor &factor = *std::ranges::find(factors, &field, &Factor::field);
  int entry = factor.count == 1 ? 0 : group;
  Type stored = vectorOf(width, integer(std::max(factor.bits, 8)));
  Val address = base + (factor.offset + entry * factor.bits / 8 * width);
  Val bits = convertUnsigned(load(stored, address), i32());
  if (factor.bits == 4)
    bits = (bits >> (4 * entry)) & 15;
  return decodeField(field.encoding, bits);
}

Val StripLayout::loadCodes(Val step, int quad) const {
  Val codes;
  for (auto [bits, codeShift, offset] : planes) {
    Val word =
        loadAt(vectorOf(width, i32()), step + offset, quad * bits / 8 * width);
    int shift = quad * bits % 8 - codeShift;
    uint32_t mask = 0x01010101U * (((1U << bits) - 1) << codeShift);
    Val piece = (shift < 0 ? word << -shift : word >> shift) & mask;
    codes = codes ? codes | piece : piece;
  }
  return codes;
}

Vals StripLayout::forEachStep(Val strip, Val firstBlock, Val count,
                              ArrayRef<Val> initial, StepBody body) const {
  auto fieldsAt = [&](Val base) {
    return [=, this](const Field &field, int group) {
      return loadField(field, base, group);
    };
  };
  Val blocks = strip + firstBlock * blockBytes();
  return forRange(0, count, 1, initial, [&](Val block, const Vals &outer) {
    Val header = blocks + block * blockBytes();
    BlockFactors ofBlock = loadBlockFactors(fieldsAt(header));
    auto visit = [&](Val step, const Vals &carried) {
      Val address = header + (headerBytes + step * stepBytes);
      auto codes = [&](int quad) { return loadCodes(address, quad); };
      return body(makeStep(ofBlock, fieldsAt(address), codes),
                  block * stepsPerBlock() + step, carried);
    };
    return forRange(0, wide(stepsPerBlock()), 1, outer, visit);
  });
}

} // namespace moe::gen
