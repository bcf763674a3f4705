// Weight formats as data. Host decoding, repacking and device decoding all
// derive from these descriptions.

#ifndef MOE_FORMAT_FORMAT_H
#define MOE_FORMAT_FORMAT_H

#include "moe/Format/BlockExpr.h"

#include <optional>
#include <span>
#include <string_view>

namespace moe {

/// How a field's bits stand for a number.
enum class Encoding : uint8_t {
  Code,      ///< An unsigned code, for `Format::level`.
  Int8,      ///< The low byte, signed.
  HalfE8M0,  ///< 2^(bits - 128).
  E4M3,      ///< The 8-bit float without infinities.
  HalfUE4M3, ///< Half of its magnitude, and zero for 0x7f.
  F16,
  BF16,
  F32
};

constexpr int encodedBits(Encoding encoding) {
  if (encoding == Encoding::F32)
    return 32;
  return encoding == Encoding::F16 || encoding == Encoding::BF16 ? 16 : 8;
}

/// A number that `period` consecutive elements of a block share.
struct Field {
  BlockExpr bits;
  Encoding encoding;
  int period;
  /// The bits are `lowest + step * n`, where n has no more than `width` bits.
  int width = encodedBits(encoding);
  int step = 1;
  int lowest = 0;
};

/// Codes that are stored as one point of a table for each 4 or 8 elements. A
/// code is the point's coordinate, with the sign above it.
struct PointGrid {
  std::span<const uint16_t> points;
  /// Its period is the number of coordinates.
  Field point;
  /// With 4 coordinates, it is an element's own and negates the level.
  std::optional<Field> sign;
  /// Each 8 elements have an even number of signs set.
  bool hasEvenSigns = false;

  int coordinateBits() const { return point.period == 8 ? 2 : 3; }
};

/// For formats that only checkpoints have.
constexpr uint32_t noGgmlType = ~uint32_t{0};

/// Element i of a block has the value
///   unit * product(scale) * (level - zero) + offsetSign * product(offset)
/// in f32, where the level is `level(code)` or else the element's own number.
/// A format has offsets or a zero point, not both.
/// A plain float format has blocks of one element, and no factors.
struct Format {
  std::string_view name; ///< ggml's, in lower case, if it has the format.
  uint32_t ggmlType;
  int blockSize;
  int blockBytes;
  int elementBits;
  Field element;
  int zeroPoint = 0;
  std::vector<int8_t> codebook; ///< Empty, or one level for each code.
  std::vector<Field> scale;
  std::vector<Field> offset;
  int offsetSign = -1;
  std::optional<Field> zero; ///< A zero point that each group has for itself.
  float unit = 1;
  /// Gives the same codes as `element`, from fewer bits.
  std::optional<PointGrid> grid;
  /// Unless empty, what `unit` times the codebook comes close to. Only `decode`
  /// uses these.
  std::vector<float> exactLevels;
  /// The values above are a block's `Rotation`. Kernels rotate their input.
  bool isRotated = false;
  /// Unless empty: the blocks are this format's, and each `sharingRows` rows of
  /// a matrix have the same scales, which a GPU then stores once.
  std::string_view rowwiseName;
  static constexpr int sharingRows = 128;

  bool isQuantized() const { return !scale.empty(); }
  int level(int code) const {
    return codebook.empty() ? code - zeroPoint : codebook[code];
  }
  /// The size of `elements` values, which must fill whole blocks.
  int64_t rowBytes(int64_t elements) const {
    return elements / blockSize * blockBytes;
  }
  /// Decodes whole blocks, giving the bits that ggml gives.
  void decode(const uint8_t *blocks, std::span<float> values) const;
};

std::span<const Format> allFormats();
/// These return null for a format that has no description.
const Format *findFormat(std::string_view name);
const Format *findFormatByGgmlType(uint32_t ggmlType);

} // namespace moe

#endif // MOE_FORMAT_FORMAT_H
