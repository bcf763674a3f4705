// Kernels with the CPU's calling convention, so that the runtime can be tested
// without the compiler. Blocks take tokens in turn.

#include "ToyShape.h"

#include <cstdint>
#include <cstring>

using namespace toy;

#define TOY_KERNEL(name)                                                       \
  extern "C" void name(void *const *operands, int32_t tokens, int32_t block,   \
                       int32_t blocks)

/// (x, weight, products)
TOY_KERNEL(project) {
  const auto *x = static_cast<const float (*)[columns]>(operands[0]);
  const auto *weight = static_cast<const float (*)[columns]>(operands[1]);
  auto *products = static_cast<float (*)[width]>(operands[2]);
  for (int token = block; token < tokens; token += blocks)
    for (int row = 0; row < width; ++row) {
      products[token][row] = 0;
      for (int column = 0; column < columns; ++column)
        products[token][row] += weight[row][column] * x[token][column];
    }
}

/// (x, ids)
TOY_KERNEL(mark) {
  const auto *x = static_cast<const float (*)[columns]>(operands[0]);
  for (int token = block; token < tokens; token += blocks)
    static_cast<int32_t *>(operands[1])[token] = int32_t(x[token][0]);
}

/// (products, ids, y)
TOY_KERNEL(finish) {
  const auto *products = static_cast<const float (*)[width]>(operands[0]);
  const auto *ids = static_cast<const int32_t *>(operands[1]);
  auto *y = static_cast<float (*)[width]>(operands[2]);
  for (int token = block; token < tokens; token += blocks)
    for (int row = 0; row < width; ++row)
      y[token][row] = products[token][row] + ids[token];
}

/// (source, packed): keeps the start of each long row.
TOY_KERNEL(shorten) {
  const auto *source = static_cast<const float (*)[longRow]>(operands[0]);
  auto *packed = static_cast<float (*)[columns]>(operands[1]);
  for (int row = block; row < tokens; row += blocks)
    for (int column = 0; column < columns; ++column)
      packed[row][column] = source[row][column];
}

/// (source, packed): pads each long row with zeros.
TOY_KERNEL(lengthen) {
  const auto *source = static_cast<const float (*)[longRow]>(operands[0]);
  auto *packed = static_cast<float (*)[longerRow]>(operands[1]);
  for (int row = block; row < tokens; row += blocks) {
    std::memset(packed[row], 0, sizeof packed[row]);
    std::memcpy(packed[row], source[row], sizeof source[row]);
  }
}
