#include "Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"

using namespace mlir;
using namespace moe::gen;

namespace moe::vulkan {

static constexpr uint32_t highHalf = 0xffff0000;

bool isHalf(Type element) { return element.isF16() || element.isBF16(); }

Lanes lanesOf(ArrayRef<Val> scalars) {
  return llvm::map_to_vector<2>(scalars, [](Val value) { return Lane{value}; });
}

static int widthOf(Type element) {
  return static_cast<int>(element.getIntOrFloatBitWidth());
}

static Val retype(Val value, Type type) {
  return builder().createOrFold<arith::BitcastOp>(type, value.value());
}

static Val toBits(Lane lane, Type element) {
  return isHalf(element) ? convertUnsigned(lane.settled(), i16())
                         : retype(lane.value, integer(widthOf(element)));
}

static Lane fromBits(Val bits, Type element) {
  return {isHalf(element) ? convertUnsigned(bits, i32())
                          : retype(bits, element)};
}

static Val joinHalves(Lane low, Lane high) {
  if (!low.isHigh && high.isHigh && low.value.value() == high.value.value())
    return low.value;
  return (low.isHigh ? low.value >> 16 : low.value & ~highHalf) |
         (high.isHigh ? high.value & highHalf : high.value << 16);
}

static Val join(ArrayRef<Lane> parts, Type element) {
  if (isHalf(element) && parts.size() == 2)
    return joinHalves(parts[0], parts[1]);
  int width = widthOf(element);
  Type whole = integer(width * static_cast<int>(parts.size()));
  Val bits = 0;
  for (auto [i, part] : llvm::enumerate(parts))
    bits = bits | convertUnsigned(toBits(part, element), whole) << i * width;
  return bits;
}

static Lanes split(Val bits, Type element) {
  if (isHalf(element) && bits.type().isInteger(32))
    return {{bits, false}, {bits, true}};
  Lanes parts;
  int width = widthOf(element);
  for (int first = 0; first < widthOf(bits.type()); first += width)
    parts.push_back(
        fromBits(convertUnsigned(bits >> first, integer(width)), element));
  return parts;
}

Lanes regroup(ArrayRef<Lane> lanes, Type from, Type to) {
  size_t joined = std::max(1, widthOf(to) / widthOf(from));
  Lanes result;
  for (; !lanes.empty(); lanes = lanes.drop_front(joined))
    result.append(split(join(lanes.take_front(joined), from), to));
  return result;
}

Lanes widen(ArrayRef<Lane> lanes, Type half) {
  return llvm::map_to_vector<2>(lanes, [&](Lane lane) -> Lane {
    if (half.isBF16())
      return {retype(lane.isHigh ? lane.value & highHalf : lane.value << 16,
                     f32())};
    Value both = spirv::GLUnpackHalf2x16Op::create(
        builder(), vectorOf(2, f32()), lane.value.value());
    return {
        spirv::CompositeExtractOp::create(builder(), both, int32_t{lane.isHigh})
            .getResult()};
  });
}

/// To the nearest, and at a tie to the even one.
static Lane roundToBf16(Val value) {
  constexpr uint32_t quietNan = 0x7fc00000;
  Val bits = retype(value, i32());
  return {select(value != value, quietNan, bits + 0x7fff + ((bits >> 16) & 1)),
          /*isHigh=*/true};
}

Lanes narrow(ArrayRef<Lane> lanes, Type half) {
  if (half.isBF16())
    return llvm::map_to_vector<2>(
        lanes, [](Lane lane) { return roundToBf16(lane.value); });
  Lanes halves;
  for (size_t i = 0; i < lanes.size(); i += 2) {
    Val second = lanes[std::min(i + 1, lanes.size() - 1)].value;
    Value both = spirv::CompositeConstructOp::create(
        builder(), vectorOf(2, f32()), valuesOf({lanes[i].value, second}));
    Val bits =
        spirv::GLPackHalf2x16Op::create(builder(), i32(), both).getResult();
    halves.append({{bits}, {bits, second.value() != lanes[i].value.value()}});
  }
  halves.truncate(lanes.size());
  return halves;
}

/// Intel gives each half a register, so it should see which are the same.
Val asPair(Lane low, Lane high) {
  Type pair = vectorOf(2, f16());
  SmallVector<Value, 2> halves;
  for (Lane lane : {low, high})
    halves.push_back(spirv::CompositeExtractOp::create(
        builder(),
        spirv::BitcastOp::create(builder(), pair, lane.value.value()),
        int32_t{lane.isHigh}));
  return spirv::CompositeConstructOp::create(builder(), pair, halves)
      .getResult();
}

Lanes splitPair(Val pair) {
  return split(
      spirv::BitcastOp::create(builder(), i32(), pair.value()).getResult(),
      f16());
}

} // namespace moe::vulkan
