// A stable counting sort on one thread.

#include "Plain.h"

#include "moe/KernelGen/Cpu/RowTiles.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

namespace {

class CountingSort {
public:
  CountingSort(PlainKernel &kernel, SortOp op)
      : experts(static_cast<int64_t>(op.getExperts())), slots(op.getNumSlots()),
        firstExpert(op.getFirstExpert()), ids(kernel.read(op.getIds())),
        cursors(kernel.scratch(
            "cursors", op.getIds().getType().getElementType(), {experts + 1})) {
  }

  /// Reports each expert's rows, then each pair's row. Invalid ids sort last.
  void emit(function_ref<void(Val expert, Val rows)> count,
            function_ref<void(Val row, Val pair, Val isValid)> place) const {
    forRange(experts + 1, [&](Val group) { cursors.store(group, 0); });
    forEachPair([&](Val, Val group) { advance(group); });
    Val validRows = fold(experts, 0, [&](Val first, Val expert) {
      Val rows = cursors(expert);
      count(expert, rows);
      cursors.store(expert, first);
      return first + rows;
    });
    cursors.store({experts}, validRows);
    forEachPair([&](Val pair, Val group) {
      place(advance(group), pair, group < experts);
    });
  }

private:
  void forEachPair(function_ref<void(Val pair, Val group)> body) const {
    forRange(convert(ids.size(0), i32()) * slots, [&](Val pair) {
      Val id = ids({pair / slots, pair % slots}) - firstExpert;
      body(pair, select(inRange(id, experts), id, experts));
    });
  }

  Val advance(Val group) const {
    Val cursor = cursors(group);
    cursors.store(group, cursor + 1);
    return cursor;
  }

  int64_t experts;
  int64_t slots;
  uint64_t firstExpert;
  const TensorRef &ids;
  const TensorRef &cursors;
};

} // namespace

void lowerPlain(PlanBuilder &builder, SortTablesOp op) {
  PlainKernel kernel(builder, op);
  CountingSort sort(kernel, op.getSort());
  const TensorRef &order = kernel.write(op.getOrder());
  const TensorRef &position = kernel.write(op.getPosition());
  const TensorRef &counts = kernel.write(op.getCounts());
  kernel.launch({}, 1, [&](Index) {
    sort.emit([&](Val expert, Val rows) { counts.store(expert, rows); },
              [&](Val row, Val pair, Val isValid) {
                storeAt(select(isValid, pair, -1), order.address({}), row);
                storeAt(select(isValid, row, -1), position.address({}), pair);
              });
  });
}

SortedTiles launchSerialSort(PlanBuilder &builder, SortOp op) {
  PlainKernel kernel(builder, op);
  CountingSort sort(kernel, op);
  Placed placed = allocateTensor(builder, "order", op.getIds().getType());
  const TensorRef &order = kernel.add(placed, plan::Access::Write);
  Value memory = builder.allocate(
      "tiles", TileTableWriter::getBytes(static_cast<int64_t>(op.getExperts()),
                                         op.getNumSlots()));
  const TensorRef &table =
      kernel.add({placed.type, {.memory = memory}}, plan::Access::Write);
  kernel.launch({}, 1, [&](Index) {
    TileTableWriter tiles(table.address({}));
    sort.emit(
        [&](Val expert, Val rows) { tiles.add(convert(expert, i32()), rows); },
        [&](Val row, Val pair, Val) { storeAt(pair, order.address({}), row); });
    tiles.finish(convert(order.size(0), i32()) * op.getNumSlots());
  });
  return {placed.storage.memory, memory};
}

} // namespace moe
