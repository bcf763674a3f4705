// A table holds the number of tiles, then each one's expert, first row and
// rows.

#include "moe/KernelGen/Cpu/RowTiles.h"

namespace moe::gen {

static constexpr int64_t entryBytes = 12;

static Val entryOf(Val table, Val tile) {
  return table + (4 + wide(tile) * entryBytes);
}

plan::Affine TileTableWriter::getBytes(int64_t experts, int64_t slots) {
  // Each expert may end in a partial tile, and so may the invalid ids.
  return {.fixed = 4 + (experts + 1) * entryBytes,
          .perToken =
              llvm::divideCeilSigned(slots * entryBytes, RowTile::maxRows)};
}

TileTableWriter::TileTableWriter(Val table) : table(table), nextRow(0) {
  store(0, table);
}

void TileTableWriter::add(Val expert, Val rows) const {
  Val end = nextRow.get() + rows;
  forRange(wide(nextRow.get()), end, RowTile::maxRows, [&](Val row) {
    Val first = convert(row, i32());
    Val tile = load(i32(), table);
    store(expert, entryOf(table, tile));
    store(first, entryOf(table, tile) + 4);
    store(min(end - first, RowTile::maxRows), entryOf(table, tile) + 8);
    store(tile + 1, table);
  });
  nextRow.set(end);
}

Val RowTiles::rowOf(Val sorted) const {
  return order ? wide(loadAt(i32(), order, sorted)) : sorted;
}

void RowTiles::forEach(
    int64_t parts,
    llvm::function_ref<void(const TilePart &, const TilePart &)> body) const {
  auto findTile = [&](Val index) -> RowTile {
    if (!static_cast<bool>(table)) {
      Val first = index * RowTile::maxRows;
      return {wide(0), first, min(rows - first, RowTile::maxRows)};
    }
    auto field = [&](int i) {
      return wide(loadAt(i32(), entryOf(table, index), i));
    };
    return {field(0), field(1), field(2)};
  };
  Val tiles =
      table ? wide(load(i32(), table)) : ceilDiv(rows, RowTile::maxRows);
  Val items = tiles * parts;
  Val share = ceilDiv(items, wide(blockCount()));
  Val first = wide(blockId()) * share;
  Val end = min(first + share, items);
  auto findPart = [&](Val item) {
    return TilePart{findTile(item / parts), item % parts};
  };
  forRange(first, end, 1, [&](Val item) {
    TilePart part = findPart(item);
    body(part, findPart(min(item + 1, end - 1)));
  });
}

} // namespace moe::gen
