// Multiplying by zero would not clear a NaN. So each slot gathers its row from
// a table of that row alone, at an index that is 0 only for a valid id.

#include "SlotMask.h"

#include "Graph.h"

#include <cmath>

using namespace mlir;

namespace moe {

SlotIds getSlotIds(Value ids, int64_t experts, int64_t firstExpert) {
  return {ids, 0, getShape(ids).back(), firstExpert, experts};
}

SlotIds getSlotIds(SortOp sort) {
  return getSlotIds(sort.getIds(), static_cast<int64_t>(sort.getExperts()),
                    static_cast<int64_t>(sort.getFirstExpert()));
}

/// `ids * scale + bias`, rounded towards zero.
static Value mapIds(ImplicitLocOpBuilder &b, Value ids, float scale,
                    float bias) {
  Value floats =
      CpyOp::create(b, getTensorType(ids).clone(b.getF32Type()), ids);
  floats = ScaleOp::create(b, floats, scale, bias);
  return CpyOp::create(b, ids.getType(), floats);
}

Value getLocalIds(ImplicitLocOpBuilder &builder, const SlotIds &slots) {
  Value ids = viewColumns(builder, slots.ids, slots.firstSlot, slots.slots);
  if (slots.firstExpert == 0)
    return ids;
  // An id that f32 rounds stays out of range.
  return mapIds(builder, ids, 1, -static_cast<float>(slots.firstExpert));
}

/// The scale and bias that take the valid ids, and no others, into (-1, 1).
static std::pair<float, float> getValidityMap(double experts) {
  return {static_cast<float>(2 / experts), static_cast<float>(1 / experts - 1)};
}

Value maskSlots(ImplicitLocOpBuilder &builder, Value value,
                const SlotIds &slots) {
  Value ids = getLocalIds(builder, slots);
  int64_t tokens = getShape(ids).front();
  int64_t width = getStaticElements(getTensorType(value)) /
                  getStaticElements(getTensorType(ids));
  auto [scale, bias] = getValidityMap(static_cast<double>(slots.experts));
  Value index = reshape(builder, mapIds(builder, ids, scale, bias),
                        {tokens, slots.slots, 1});
  Value tables = reshape(builder, value, {tokens, slots.slots, 1, width});
  return reshape(builder, GetRowsOp::create(builder, tables, index),
                 getShape(value));
}

std::optional<SlotIds> matchSlotMask(Operation *op) {
  auto lookup = dyn_cast_if_present<GetRowsOp>(op);
  if (!lookup || getShape(lookup).size() != 4 || getShape(lookup)[2] != 1 ||
      getShape(lookup.getSource()).size() != 4 ||
      getShape(lookup.getSource())[2] != 1)
    return std::nullopt;
  auto index = getProducer<CpyOp>(lookup.getIds());
  auto map = index ? index.getSource().getDefiningOp<ScaleOp>() : ScaleOp();
  auto floats = map ? map.getInput().getDefiningOp<CpyOp>() : CpyOp();
  if (!floats || floats.getSource().getType() != index.getType() ||
      getShape(floats).size() != 2)
    return std::nullopt;
  float scale = map.getScale().convertToFloat();
  double experts = std::round(2.0 / scale);
  if (!(experts >= 1 && experts <= INT32_MAX) ||
      getValidityMap(experts) !=
          std::pair(scale, map.getBias().convertToFloat()))
    return std::nullopt;
  return getSlotIds(floats.getSource(), static_cast<int64_t>(experts));
}

bool isLookedUpBySlot(Value value, Value result, const SlotIds &slots) {
  auto lookup = getProducer<GetRowsOp>(value);
  if (!lookup || getShape(lookup).back() != 1 ||
      stripReshapes(lookup.getIds()) != stripReshapes(slots.ids) ||
      slots.slots != getShape(slots.ids).back() || slots.firstExpert != 0)
    return false;
  return getShape(lookup.getSource()).drop_back().back() <= slots.experts &&
         broadcastsAs(value, getTypeWithWidth(result, 1).getShape());
}

} // namespace moe
