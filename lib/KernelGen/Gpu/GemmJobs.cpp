#include "GemmJobs.h"

#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {

plan::Grid GemmJobs::most(const Matmul &matmul, int height, int64_t groups) {
  int64_t partialTiles = matmul.op.isDense() ? 0 : matmul.experts();
  return {matmul.slots(), height, groups, partialTiles * groups};
}

Val GemmJobs::count() const {
  return (table ? load(i32(), table) : ceilDiv(tokens, height)) * groups;
}

GemmJob GemmJobs::at(Val index) const {
  Val entry = table ? loadAligned(vectorOf(TileEntryFields, i32()),
                                  table + (index / groups + 1) * tileEntryBytes)
                    : makeVector({0, 0, tokens, 0});
  Val rows = entry[TileExpertRows];
  Val tiles = ceilDiv(rows, height);
  int step = std::min(height, tileHeightStep);
  Val share = ceilDiv(rows, tiles * step) * step;
  Val inExpert = index - entry[TileExpertFirstTile] * groups;
  Val skipped = inExpert % tiles * share;
  return {entry[TileExpert], entry[TileExpertFirstRow] + skipped,
          min(rows - skipped, share), inExpert / tiles};
}

void atNarrowestWidth(Val rows, ArrayRef<int> widths,
                      function_ref<void(int, int)> body, int narrower) {
  if (widths.size() == 1) {
    body(widths.front(), narrower);
    return;
  }
  ArrayRef<int> narrow = widths.take_front(widths.size() / 2);
  ifElse(
      rows <= narrow.back(),
      [&] { atNarrowestWidth(rows, narrow, body, narrower); },
      [&] {
        atNarrowestWidth(rows, widths.drop_front(narrow.size()), body,
                         narrow.back());
      });
}

Val GemmRows::pairOf(Val row) const {
  return sorted.order ? loadAt(i32(), launch.read(sorted.order), row) : row;
}

Val GemmRows::inputRowOf(Val row) const {
  if (matmul.input.has(RowTraits::Sorted))
    return row;
  Val pair = pairOf(row);
  return matmul.sharesInput() ? pair / matmul.slots() : pair;
}

namespace {

/// One of the neighbouring results that a lane has for each of its tokens.
struct ResultColumn {
  Val column;
  Vals extras;
  Vals weightRoots;
  Vals rowFactors;
};

struct ResultRow {
  Vals extras;
  Val root;
};

} // namespace

/// Pinned, so that the guard of the store holds nothing else.
static Val roundResults(ArrayRef<Val> values, Type element) {
  if (element.isF32())
    return makeVector(pin(values));
  if (values.size() == 1)
    return convert(pin(values.front()), bf16());
  Vals words;
  for (size_t i = 0; i < values.size(); i += 2)
    words.push_back(pin(packBf16(values[i], values[i + 1])));
  return makeVector(words);
}

void GemmRows::store(const GemmJob &job, Val rowTile, const TileSums &sums,
                     int fullRows, const std::array<Vals, 2> &roots) const {
  const PackedMatrix &matrix = matmul.matrices.front();
  const MatrixAtom &atom = matrix.tile.atom;
  int ownRows = atom.sumRowsPerLane();
  int ownTokens = atom.sumColumnsPerLane();
  Val position = matrix.resultPosition(rowTile, atom.ownSumRow(0));
  int64_t stride = paddedWidth(matrix.rows);
  int bytes = byteSize(matmul.result.element());

  SmallVector<ResultColumn, 4> columns;
  for (int i = 0; i < ownRows * matrix.tilesPerWarp; ++i) {
    Val column =
        columnAt(matrix.resultOrder, position + matrix.resultOffset(i));
    columns.push_back({column,
                       matmul.loadColumnExtras(launch, job.expert, column),
                       matmul.loadWeightRoots(launch, job.expert,
                                              min(position + i, stride - 1)),
                       matmul.loadRowFactors(launch, job.expert, column)});
    for (int side : {0, 1})
      if (!roots[side].empty() &&
          (matrix.tilesPerWarp == 1 || side == i / ownRows))
        columns.back().weightRoots[matrix.tilesPerWarp == 1 ? side : 0] =
            roots[side][i % ownRows];
  }
  Val ownToken = atom.sumColumn.get() * ownTokens;
  // Pinned, or LLVM keeps a register for each token throughout the kernel.
  Val tokensLeft = pin(job.rows - ownToken);
  Val output = launch.write(matmul.result.buffer) +
               (wide(job.firstRow + ownToken) * stride + position) * bytes;

  auto tokenAt = [&](int index) {
    return index / ownTokens * atom.columns + index % ownTokens;
  };
  auto loadToken = [&](int index) {
    Val row = job.firstRow + min(ownToken + tokenAt(index), job.rows - 1);
    ResultRow token{matmul.loadPairExtras(
        launch, matmul.hasPairExtras() ? pairOf(row) : Val())};
    if (matmul.input.has(RowTraits::RowScaled))
      token.root =
          loadAt(f32(), launch.read(matmul.input.roots), inputRowOf(row));
    return token;
  };
  auto storeToken = [&](int index, const ResultRow &token) {
    int run = index / ownTokens;
    Vals values;
    for (auto [i, result] : llvm::enumerate(columns)) {
      size_t at = (run * ownRows + i % ownRows) * ownTokens + index % ownTokens;
      Vals terms = matrix.tilesPerWarp == 1 ? Vals{sums[0][at], sums[1][at]}
                                            : Vals{sums[i / ownRows][at]};
      for (auto [m, term] : llvm::enumerate(terms))
        if (token.root)
          term = restore(term, result.weightRoots[m] * token.root);
      Val value =
          matmul.finish(terms, result.rowFactors, result.extras, token.extras);
      if (stride != matrix.rows)
        value = select(result.column < matrix.rows, value, 0);
      values.push_back(value);
    }
    // Neighbours leave in one store.
    size_t together = matrix.hasColumns() ? 1 : values.size();
    Vals rounded;
    for (size_t i = 0; i < values.size(); i += together)
      rounded.push_back(roundResults(ArrayRef(values).slice(i, together),
                                     matmul.result.element()));
    bool surelyExists = (run + 1) * atom.columns <= fullRows;
    ifThen(surelyExists ? constant(integer(1), 1) : tokenAt(index) < tokensLeft,
           [&] {
             for (int i = 0; i < std::ssize(rounded); ++i)
               storeAligned(rounded[i], output + (tokenAt(index) * stride +
                                                  matrix.resultOffset(i)) *
                                                     bytes);
           });
  };
  // Products of 8-bit floats have left the registers for all.
  int tokensInFlight = matmul.input.element().isFloat(8) ? tallestTile : 4;
  ifThen(position < stride, [&] {
    // No load may pass a store, so those of several tokens go first.
    int tokens = static_cast<int>(sums[0].size()) / ownRows;
    for (int first = 0; first < tokens; first += tokensInFlight) {
      auto indices = llvm::seq(first, std::min(first + tokensInFlight, tokens));
      for (auto [index, token] :
           llvm::zip(indices, llvm::map_to_vector<0>(indices, loadToken)))
        storeToken(index, token);
    }
  });
}

} // namespace moe::gen
