// The GEMM's multiplying warps. Each has two tiles of weights: it decodes the
// next step of both while the tensor cores run the last one.

#include "HopperGemm.h"

#include "moe/KernelGen/Gpu/Fragment.h"

namespace moe::gen::hopper {
namespace {

/// The sums of a warp's two tiles, as `kern.warpgroup_mma` lays them out.
using Sums = std::array<Vals, 2>;

class Consumer {
public:
  Consumer(const Gemm &gemm, Val warp)
      : gemm(gemm), stage(gemm.stage), cursor(gemm.ring), warp(warp) {}

  void emit() {
    llvm::SmallVector<int> widths = {8};
    for (int width = heightStep; width <= stage.height; width += heightStep)
      widths.push_back(width);
    repeatWhile([&] {
      cursor.waitUntilFull();
      Job job = Job::loadFrom(gemm.jobIn(cursor));
      ifThen(job.rows > 0, [&] { runAtWidth(job, widths, 0); });
      return job.rows > 0;
    });
  }

private:
  /// Bisects for the narrowest instruction that holds the job's rows, of which
  /// there are more than `fullRows`.
  void runAtWidth(const Job &job, llvm::ArrayRef<int> widths, int fullRows) {
    if (widths.size() == 1) {
      storeResults(job, multiply(widths.front()), fullRows);
      return;
    }
    llvm::ArrayRef<int> narrow = widths.take_front(widths.size() / 2);
    ifElse(
        job.rows <= narrow.back(), [&] { runAtWidth(job, narrow, fullRows); },
        [&] {
          runAtWidth(job, widths.drop_front(narrow.size()), narrow.back());
        });
  }

  /// Where in a stage the warp's first or second tile is.
  Val tileOffset(int side) const {
    if (stage.isGated())
      return stage.panelOffset(side) + warp * stage.matrix(side).tile.bytes;
    return stage.panelOffset(0) +
           (2 * warp + side) * stage.matrix(0).tile.bytes;
  }

  /// Runs the products of the cursor's stage, and releases it.
  Sums multiplyStage(Sums sums) {

    cursor.waitUntilFull();
    fenceAsyncProxy();
    Val data = cursor.data();
    std::array<TileFragments, 2> tiles = {
        TileFragments(stage.matrix(0).tile, data + tileOffset(0)),
        TileFragments(stage.matrix(1).tile, data + tileOffset(1))};

    for (int step = 0; step < stage.matrix(0).tile.steps(); ++step) {
      int byte = step * stepColumns * 2;
      int offset =
          byte / swizzleRowBytes * stage.slabBytes() + byte % swizzleRowBytes;
      Val b = describeOperand(data, offset);
      std::array<Vals, 2> a = {pin(tiles[0].decode(step)),
                               pin(tiles[1].decode(step))};
      fenceProducts();
      for (int side : {0, 1})
        sums[side] = startProduct(a[side], b, sums[side]);
      commitProducts();
      // ptxas reserves throughout the kernel what a product still reads at the
      // end of a loop. The other warpgroup fills the pause.
      waitForProducts(step + 1 < stage.matrix(0).tile.steps() ? 1 : 0);
    }
    gemm.ring.release(cursor.stage());
    cursor.advance();
    return {pin(sums[0]), pin(sums[1])};
  }

  Sums multiply(int width) {
    size_t count = width / 2;
    auto split = [&](llvm::ArrayRef<Val> both) {
      return Sums{Vals(both.take_front(count)), Vals(both.take_back(count))};
    };
    auto depthStep = [&](Val, const Vals &both) {
      Sums sums = multiplyStage(split(both));
      sums[0].append(sums[1]);
      return sums[0];
    };
    Vals zeros = pin(Vals(2 * count, constant(f32(), 0)));
    return split(
        forRange(0, stage.matrix(0).depthSteps(), 1, zeros, depthStep));
  }

  /// For each of its tokens, a lane has two or four neighbouring results.
  void storeResults(const Job &job, const Sums &sums, int fullRows) const {
    const Matmul &matmul = gemm.matmul;
    const PackedMatrix &matrix = stage.matrix(0);
    int results = 2 * matrix.tilesPerWarp;
    Val rowTile = (job.panelPair * tilesPerPanel + warp) * matrix.tilesPerWarp;
    Val position = matrix.resultPosition(rowTile, laneId() / 4);
    int64_t stride = paddedWidth(matrix.rows);

    Vals columns;
    llvm::SmallVector<Vals, 4> columnExtras;
    for (int i = 0; i < results; ++i) {
      columns.push_back(columnAt(matrix.resultOrder, position + i));
      columnExtras.push_back(
          matmul.loadColumnExtras(gemm.launch, job.expert, columns.back()));
    }
    Val ownToken = laneId() % 4 * 2;
    // Pinned, or LLVM keeps a register for each token throughout the kernel.
    Val tokensLeft = pin(job.rows - ownToken);
    Val output = gemm.launch.write(matmul.result.buffer) +
                 (wide(job.firstRow + ownToken) * stride + position) * 2;

    // `index` is that of the token's sum for the upper half of a tile.
    auto storeToken = [&](int token, int index) {
      Val pair;
      if (matmul.hasPairExtras())
        pair = gemm.pairOf(job.firstRow + min(ownToken + token, job.rows - 1));
      Vals pairExtras = matmul.loadPairExtras(gemm.launch, pair);
      Vals values;
      for (int i = 0; i < results; ++i) {
        int at = index + i % 2 * 2;
        Vals terms = stage.isGated() ? Vals{sums[0][at], sums[1][at]}
                                     : Vals{sums[i / 2][at]};
        Val value = matmul.finish(terms, columnExtras[i], pairExtras);
        if (stride != matrix.rows)
          value = select(columns[i] < matrix.rows, value, 0);
        values.push_back(value);
      }
      Vals words;
      for (int i = 0; i < results; i += 2)
        words.push_back(pin(packBf16(values[i], values[i + 1])));
      Val exists = token / 8 * 8 + 8 <= fullRows ? constant(integer(1), 1)
                                                 : token < tokensLeft;
      ifThen(exists, [&] {
        storeAligned(makeVector(words), output + token * stride * 2);
      });
    };
    ifThen(position < stride, [&] {
      for (int index = 0; index < std::ssize(sums[0]); index += 4) {
        storeToken(2 * index, index);
        storeToken(2 * index + 1, index + 1);
      }
    });
  }

  const Gemm &gemm;
  const StageLayout &stage;
  Ring::Cursor cursor;
  Val warp;
};

} // namespace

void consume(const Gemm &gemm, Val warp) { Consumer(gemm, warp).emit(); }

} // namespace moe::gen::hopper
