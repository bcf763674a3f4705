// The vocabulary of format descriptions, and their families.

#ifndef MOE_LIB_FORMAT_DESCRIBE_H
#define MOE_LIB_FORMAT_DESCRIBE_H

#include "moe/Format/Format.h"

namespace moe::describe {

using Expr = BlockExpr;

inline Expr choose(const Expr &condition, const Expr &then,
                   const Expr &otherwise) {
  return {Expr::Kind::Select, {condition, then, otherwise}};
}

inline Expr bits(const Expr &offset, const Expr &shift, int width) {
  return (Expr::byte(offset) >> shift) & ((1 << width) - 1);
}

inline Expr littleEndian(const Expr &offset, int bytes) {
  Expr value = Expr::byte(offset);
  for (int i = 1; i < bytes; ++i)
    value = value | (Expr::byte(offset + i) << (8 * i));
  return value;
}

/// Entry `i` of an array of `width`-bit entries at `offset`. Each `run` bytes
/// hold `run` entries in their low bits, the next `run` above those, and so on.
inline Expr packed(int offset, int width, int run,
                   const Expr &i = Expr::index()) {
  int perByte = 8 / width;
  return bits(offset + i / (run * perByte) * run + i % run,
              i / run % perByte * width, width);
}

inline Field code(const Expr &value) { return {value, Encoding::Code, 1}; }

inline Field half(int offset, int period) {
  return {littleEndian(offset, 2), Encoding::F16, period};
}

inline Field int8(const Expr &value, int period) {
  return {value, Encoding::Int8, period};
}

/// The signed byte `lowest + step * n`.
inline Field narrow(const Expr &n, int width, int period, int lowest = 0,
                    int step = 1) {
  Expr value = step == 1 ? n : step * n;
  return {lowest ? value + lowest : value,
          Encoding::Int8,
          period,
          width,
          step,
          lowest};
}

/// Floats, and the formats of ggml that store each element's code.
std::vector<Format> scalarFormats();
/// The formats of ggml that store a point of a grid for several elements.
std::vector<Format> gridFormats();
std::vector<Format> rotatedFormats();
/// The blocks into which the readers gather checkpoints' quantised tensors.
std::vector<Format> checkpointFormats();

} // namespace moe::describe

#endif // MOE_LIB_FORMAT_DESCRIBE_H
