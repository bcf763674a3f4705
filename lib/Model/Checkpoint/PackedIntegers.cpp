// Gathers integers of 4 or 8 bits that are packed in 32-bit words. GPTQ and
// AWQ store a matrix transposed: GPTQ packs along a row, and AWQ across the
// rows. compressed-tensors packs as GPTQ does, and does not transpose.

#include "Groups.h"
#include "moe/Format/Format.h"

#include <algorithm>
#include <cstring>

namespace moe::checkpoint {

using enum Scheme::Method;

static bool isPacked(Scheme::Method method) {
  return method == PackedSymmetric || method == PackedAsymmetric;
}

namespace {
struct PackedMatrix {
  std::string module;
  Scheme::Method method;
  int64_t rows, columns, groupColumns;
  const Format *format, *scaleFormat;
  const uint8_t *codes, *zeros, *scales;
  /// Both may be empty.
  std::span<const uint8_t> groupIndices, bias;
  ColumnOrder order;

  Status operator()(int64_t matrix, RowRange range, uint8_t *out) const;

  Status checkGroups(std::span<const int32_t> sorted) const;
  Status checkRepresentable(RowRange range) const;
  void moveCodes(std::span<const int32_t> sorted, int64_t count,
                 uint8_t *blocks) const;
  int middleCode() const { return 1 << (format->elementBits - 1); }
  int readZero(int64_t place, int64_t group) const;
  void writeHeader(int64_t scaleIndex, int zero, uint8_t *block) const;
  void gatherBlock(int64_t row, int64_t column, uint8_t *block) const;
  void gatherPackedBlock(int64_t row, int64_t column, uint8_t *block) const;
};
} // namespace

int PackedMatrix::readZero(int64_t place, int64_t group) const {
  int64_t bit = (group * rows + place) * format->elementBits;
  uint32_t word = 0;
  std::memcpy(&word, zeros + bit / 32 * 4, sizeof word);
  // Version 1 subtracts this from the whole word, so a zero borrows from the
  // next nibble.
  if (method == GptqV1)
    word += 0x11111111;
  return (word >> bit % 32) & (2 * middleCode() - 1);
}

void PackedMatrix::writeHeader(int64_t scaleIndex, int zero,
                               uint8_t *block) const {
  if (format->elementBits == 8) {
    float scale = readScale(scaleFormat, scales, scaleIndex);
    std::memcpy(block, &scale, sizeof scale);
    return;
  }
  std::memcpy(block, scales + scaleIndex * 2, 2);
  block[2] = zero;
  block[3] = 0;
}

void PackedMatrix::gatherBlock(int64_t row, int64_t column,
                               uint8_t *block) const {
  // The row's place in a line that is packed across the rows. AWQ puts a word's
  // four even rows first.
  int64_t nibble =
      method == Awq ? row / 8 * 8 + row % 2 * 4 + row % 8 / 2 : row;
  auto readAcross = [nibble, lineBytes = rows / 2](const uint8_t *table,
                                                   int64_t line) {
    return (table[line * lineBytes + nibble / 2] >> (nibble % 2 * 4)) & 15;
  };
  int64_t group = column / groupColumns;
  writeHeader(group * rows + row,
              method == GptqSymmetric ? middleCode() : readZero(nibble, group),
              block);

  // Copied, since a store of a byte could change any member.
  const uint8_t *source = codes;
  int64_t wordsPerLine = rows;
  uint8_t *out = block + 4;
  int64_t perWord = 32 / format->elementBits;
  int64_t end = column + format->blockSize;
  if (method == Awq)
    for (; column < end; column += 2)
      *out++ = readAcross(source, column) | readAcross(source, column + 1) << 4;
  else
    for (int64_t word = column / perWord; word < end / perWord;
         ++word, out += 4)
      std::memcpy(out, source + (word * wordsPerLine + row) * 4, 4);
}

void PackedMatrix::gatherPackedBlock(int64_t row, int64_t column,
                                     uint8_t *block) const {
  int64_t groups = countGroups(columns, groupColumns);
  int64_t group = column / groupColumns;
  // Codes and zero points are both stored plus the middle code.
  int64_t nibble = (row / 8 * groups + group) * 8 + row % 8;
  writeHeader(row * groups + group,
              zeros ? (zeros[nibble / 2] >> (nibble % 2 * 4)) & 15
                    : middleCode(),
              block);
  std::memcpy(block + 4,
              codes + (row * columns + column) * format->elementBits / 8,
              format->blockBytes - 4);
}

Status PackedMatrix::checkGroups(std::span<const int32_t> sorted) const {
  ColumnOrder stored{groupIndices};
  for (int64_t place = 0; stored && place < columns; ++place)
    if (stored.groupOf(sorted[place]) != place / groupColumns)
      return makeError(
          "tensor '", module, isPacked(method) ? "weight_" : "", "g_idx' ",
          order || stored.isSorted()
              ? "does not give each group as many columns as config.json's "
                "group_size"
              : "scatters the groups along the rows, but config.json has no "
                "act-order; set its desc_act or actorder to true");
  return {};
}

/// Only the data tells, so this waits until the weights are loaded.
Status PackedMatrix::checkRepresentable(RowRange range) const {
  // Writers disagree on whether to subtract one from the middle code.
  for (int64_t group = 0;
       method == GptqSymmetric && group < countGroups(columns, groupColumns);
       ++group)
    for (int64_t i = 0; i < range.count; ++i)
      if (int zero = readZero(range[i], group);
          zero != middleCode() && zero != middleCode() - 1)
        return makeError("tensor '", module, "qzeros' holds the zero point ",
                         zero, ", but config.json has sym = true; if the ",
                         "weights are asymmetric, set it to false");
  for (int64_t i = 0; i < range.count && !bias.empty(); ++i)
    if (bias[range[i] * 2] != 0 || (bias[range[i] * 2 + 1] & 0x7f) != 0)
      return makeError("tensor '", module, "bias' is not zero, but the block ",
                       "has no place for a bias");
  return {};
}

/// The blocks' headers are in the groups' order already.
void PackedMatrix::moveCodes(std::span<const int32_t> sorted, int64_t count,
                             uint8_t *blocks) const {
  const int bits = format->elementBits;
  const int64_t codeBytes = format->blockBytes - 4;
  std::vector<uint8_t> stored(columns * bits / 8);
  auto codeAt = [&](int64_t column) {
    return stored[column * bits / 8] >> (column * bits % 8) & ((1 << bits) - 1);
  };
  for (int64_t row = 0; row < count; ++row) {
    uint8_t *codes = blocks + row * format->rowBytes(columns) + 4;
    int64_t rowBlocks = columns / format->blockSize;
    for (int64_t i = 0; i < rowBlocks; ++i)
      std::memcpy(&stored[i * codeBytes], codes + i * format->blockBytes,
                  codeBytes);
    const int32_t *next = sorted.data();
    for (int64_t i = 0; i < rowBlocks; ++i)
      for (uint8_t &byte :
           std::span(codes + i * format->blockBytes, codeBytes)) {
        byte = codeAt(*next++);
        if (bits == 4)
          byte |= codeAt(*next++) << 4;
      }
  }
}

Status PackedMatrix::operator()(int64_t, RowRange range, uint8_t *out) const {
  std::vector<int32_t> sorted = order.sort(columns);
  MOE_TRY(checkGroups(sorted));
  MOE_TRY(checkRepresentable(range));
  // These many rows share the cache lines that a block's codes are read from.
  constexpr int64_t tile = 128;
  int64_t blocks = columns / format->blockSize;
  auto gather = isPacked(method) ? &PackedMatrix::gatherPackedBlock
                                 : &PackedMatrix::gatherBlock;
  for (int64_t top = 0; top < range.count; top += tile)
    for (int64_t block = 0; block < blocks; ++block)
      for (int64_t i = top; i < std::min(top + tile, range.count); ++i)
        (this->*gather)(range[i], block * format->blockSize,
                        out + (i * blocks + block) * format->blockBytes);
  if (order)
    moveCodes(sorted, range.count, out);
  return {};
}

static Result<std::span<const uint8_t>>
takeOptional(TensorFinder &finder, const std::string &name,
             std::initializer_list<std::string_view> types, int64_t length) {
  if (!finder.find(name))
    return {};
  auto tensor = finder.take(name, types, {length});
  MOE_TRY(tensor);
  return (*tensor)->bytes;
}

Result<Matrices> readPackedIntegers(TensorFinder &finder,
                                    const MatrixSpec &spec,
                                    const Scheme &scheme) {
  int64_t rows = spec.rows;
  int64_t columns = spec.columns;
  if (spec.stack || rows % 8 != 0)
    return makeError("holds '", spec.name,
                     "' as packed integers, which need a single ",
                     "matrix whose rows are a multiple of 8");
  int64_t groupColumns = scheme.groupColumns;
  int64_t bits = scheme.bits;
  Result<int> blockSize = chooseBlockSize(spec, groupColumns);
  MOE_TRY(blockSize);
  int64_t groups = countGroups(columns, groupColumns);

  Scheme::Method method = scheme.method;
  bool packed = isPacked(method);
  auto name = [&](const char *transposed, const char *upright) {
    return spec.sibling(packed ? upright : transposed);
  };
  auto shape = [&](int64_t down, int64_t across) {
    return packed ? std::vector{down, across} : std::vector{across, down};
  };
  auto codes = finder.take(name("qweight", "weight_packed"), {"I32"},
                           method == Awq ? shape(rows * bits / 32, columns)
                                         : shape(rows, columns * bits / 32));
  MOE_TRY(codes);
  bool isSymmetric = method == GptqSymmetric || method == PackedSymmetric;
  if (bits != 4 && (bits != 8 || !isSymmetric))
    return makeError("holds '", spec.name, "' as ",
                     isSymmetric ? "" : "asymmetric ", "integers of ", bits,
                     " bits; supported: 4 bits, and 8 if they are symmetric");
  const uint8_t *zeros = nullptr;
  if (method != PackedSymmetric) {
    auto tensor = finder.take(name("qzeros", "weight_zero_point"), {"I32"},
                              shape(rows * bits / 32, groups));
    MOE_TRY(tensor);
    zeros = (*tensor)->bytes.data();
  }
  auto scales = finder.take(name("scales", "weight_scale"), {"F16", "BF16"},
                            shape(rows, groups));
  MOE_TRY(scales);
  auto indices =
      takeOptional(finder, name("g_idx", "weight_g_idx"), {"I32"}, columns);
  MOE_TRY(indices);
  // AutoGPTQ gives a bias of zeros to a module that has none.
  auto bias = takeOptional(finder, spec.sibling("bias"), {"F16", "BF16"}, rows);
  MOE_TRY(bias);

  const Format *scaleFormat = getFloatFormat(**scales);
  std::string size = std::to_string(*blockSize);
  const Format *format = findFormat(
      bits == 8 ? "int8_g" + size
                : "int4_g" + size + "_" + std::string(scaleFormat->name));
  ColumnOrder order{*indices};
  if (!scheme.hasActOrder || order.isSorted())
    order = {};
  return Matrices{.format = format,
                  .gather = PackedMatrix{spec.sibling(""), method, rows,
                                         columns, groupColumns, format,
                                         scaleFormat, (*codes)->bytes.data(),
                                         zeros, (*scales)->bytes.data(),
                                         *indices, *bias, order},
                  .orders = ColumnOrders(order ? 1 : 0, order)};
}

} // namespace moe::checkpoint
