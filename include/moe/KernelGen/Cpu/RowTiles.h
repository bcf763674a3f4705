// How the rows of a matrix product are dealt to the CPU's blocks.

#ifndef MOE_KERNELGEN_CPU_ROWTILES_H
#define MOE_KERNELGEN_CPU_ROWTILES_H

#include "moe/Dialect/Plan/Sizes.h"
#include "moe/KernelGen/Builder/Builder.h"

namespace moe::gen {

/// Sorted rows that have one expert. All three are i64.
struct RowTile {
  static constexpr int64_t maxRows = 60;

  /// Negative for the rows whose ids are invalid.
  Val expert;
  Val first;
  Val rows;
};

/// Lists the tiles of a sort, in memory of `getBytes`.
class TileTableWriter {
public:
  static plan::Affine getBytes(int64_t experts, int64_t slots);

  explicit TileTableWriter(Val table);
  /// Appends the tiles of the next `rows` sorted rows. Both are i32.
  void add(Val expert, Val rows) const;
  /// Appends the rest of all `rows`, whose ids are invalid.
  void finish(Val rows) const { add(-1, rows - nextRow.get()); }

private:
  Val table;
  Variable nextRow;
};

/// Some of the columns of a tile.
struct TilePart {
  RowTile tile;
  Val index;
};

struct RowTiles {
  /// The number of rows, as an i64.
  Val rows;
  /// With experts: the rows in sorted order, and the table of their tiles.
  Val order;
  Val table;

  Val rowOf(Val sorted) const;
  /// Runs `body` on this block's share of all tiles' parts. Any grid serves,
  /// and a block's parts are neighbours. After its last one, `next` is that
  /// again.
  void forEach(int64_t parts,
               llvm::function_ref<void(const TilePart &, const TilePart &next)>
                   body) const;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_CPU_ROWTILES_H
