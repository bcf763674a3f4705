// Weight formats as data. Host decoding, repacking and device decoding all
// derive from these descriptions.

#ifndef MOE_FORMAT_FORMAT_H
#define MOE_FORMAT_FORMAT_H

#include "moe/Format/BlockExpr.h"

#include <span>
#include <string_view>

namespace moe {

/// How a field's bits stand for a number.
enum class Encoding : uint8_t {
  Code,     ///< An unsigned code, for `Format::level`.
  Int8,     ///< The low byte, signed.
  HalfE8M0, ///< 2^(bits - 128).
  F16,
  BF16,
  F32
};

/// A number that `period` consecutive elements of a block share.
struct Field {
  BlockExpr bits;
  Encoding encoding;
  int period;
};

/// Element i of a block of codes has the value
///   product(scale) * level(code) + offsetSign * product(offset)
/// with the products taken left to right in f32, as ggml takes them. A float
/// format has blocks of one element, and its `element` is the value.
struct Format {
  std::string_view name; ///< ggml's, in lower case.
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

  bool isQuantized() const { return element.encoding == Encoding::Code; }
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
