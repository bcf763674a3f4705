// The GEMM's main loops. A warp has two tiles of weights.

#include "Gemm.h"

#include "moe/KernelGen/Encodings/Fragment.h"
#include "moe/KernelGen/Encodings/RowScale.h"

namespace moe::gen::hopper {
namespace {

class Products {
public:
  Products(const Gemm &gemm, const Ring::Cursor &cursor, Val warp)
      : gemm(gemm), stage(gemm.stage), cursor(cursor), warp(warp),
        element(gemm.matmul.input.element()) {}

  /// The loop carries the sums, and then one tile's products of 8-bit floats.
  Vals multiply(Val steps, Vals state) const {
    size_t count = state.size();
    auto depthStep = [&](Val, const Vals &last) {
      TileSums next = splitByTile(llvm::ArrayRef(last).take_front(count));
      Vals products(llvm::ArrayRef(last).drop_front(count));
      cursor.waitUntilFull();
      if (gemm.copiesPieces())
        fenceAsyncProxy();
      if (stage.holdsRows())
        multiplyRows(next);
      else if (stage.isFp8)
        multiplyFp8(next, products);
      else
        multiplyDecoded(next);
      cursor.advance();
      next[0].append(next[1]);
      next[0].append(products);
      return next[0];
    };
    if (stage.isFp8)
      state.append(pin(Vals(count / 2, constant(f32(), 0))));
    state = forRange(0, steps, 1, state, depthStep);
    state.truncate(count);
    return state;
  }

private:
  int steps() const { return stage.rowBytes() / productBytes; }

  /// Of rows whose slabs have so many bytes.
  static int offsetOf(int step, int slabBytes) {
    int byte = step * productBytes;
    return byte / swizzleRowBytes * slabBytes + byte % swizzleRowBytes;
  }

  Val describeTokens(int step) const {
    return describeOperand(cursor.data(), offsetOf(step, stage.slabBytes()));
  }

  TileFragments loadTile(int side) const {
    int panel = stage.isGated() ? side : 0;
    Val index = stage.isGated() ? warp : 2 * warp + side;
    const TileLayout &tile = stage.matrix(side).tile;
    return {tile,
            {cursor.data() + (stage.panelOffset(panel) + index * tile.bytes),
             cursor.data() +
                 (stage.spanOffset(panel) + stage.matrix(side).spanOf(index))}};
  }

  /// Letting products run on into the next stage only delays this one's
  /// release.
  void multiplyRows(TileSums &sums) const {
    Val rows = cursor.data() + warp / 4 * stage.warpgroupBytes();
    fenceProducts();
    for (int step = 0; step < steps(); ++step) {
      int offset = stage.holdsColumns()
                       ? step * productBytes / 2 * swizzleRowBytes
                       : offsetOf(step, panelSlabBytes);
      for (int side : {0, 1})
        sums[side] = startProduct(
            element, describeOperand(rows, stage.panelOffset(side) + offset),
            describeTokens(step), sums[side], /*adds=*/{},
            stage.holdsColumns());
    }
    commitProducts();
    waitForProducts(0);
    gemm.ring.release(cursor.stage());
    sums = {pin(sums[0]), pin(sums[1])};
  }

  /// Decodes the next step of both tiles while the tensor cores run the last.
  void multiplyDecoded(TileSums &sums) const {
    std::array<TileFragments, 2> tiles = {loadTile(0), loadTile(1)};
    for (int step = 0; step < steps(); ++step) {
      Val b = describeTokens(step);
      std::array<Vals, 2> a = {pin(tiles[0].decode(step)),
                               pin(tiles[1].decode(step))};
      fenceProducts();
      for (int side : {0, 1})
        sums[side] = startProduct(element, a[side], b, sums[side]);
      commitProducts();
      // ptxas reserves throughout the kernel what a product still reads at the
      // end of a loop. The other warpgroup fills the pause.
      waitForProducts(step + 1 < steps() ? 1 : 0);
    }
    gemm.ring.release(cursor.stage());
    sums = {pin(sums[0]), pin(sums[1])};
  }

  /// The tensor cores keep only 14 bits of such sums, so each stage's start
  /// from zero. One warpgroup scales and adds them while the other multiplies.
  void multiplyFp8(TileSums &sums, Vals &products) const {
    // If ptxas knew this, it would give each tile's products their own
    // registers.
    Val never = gemm.tokens < 0;
    for (int side : {0, 1}) {
      TileFragments tile = loadTile(side);
      llvm::SmallVector<Vals, 4> a;
      for (int step = 0; step < steps(); ++step)
        a.push_back(pin(tile.fp8Codes(step)));
      Vals scales = pin({tile.scaling(0, 0).scale * fp8Excess,
                         tile.scaling(1, 0).scale * fp8Excess});
      fenceProducts();
      for (int step = 0; step < steps(); ++step)
        products = startProduct(element, a[step], describeTokens(step),
                                products, step ? Val() : never);
      commitProducts();
      waitForProducts(0);
      if (side == 1)
        gemm.ring.release(cursor.stage());
      products = pin(products);
      for (auto [i, product] : llvm::enumerate(products))
        sums[side][i] = fma(product, scales[i / 2 % 2], sums[side][i]);
      sums[side] = pin(sums[side]);
    }
  }

  const Gemm &gemm;
  const StageLayout &stage;
  const Ring::Cursor &cursor;
  Val warp;
  mlir::Type element;
};

} // namespace

Vals multiplyStages(const Gemm &gemm, const Ring::Cursor &cursor, Val warp,
                    Val steps, const Vals &sums) {
  return Products(gemm, cursor, warp).multiply(steps, sums);
}

} // namespace moe::gen::hopper
