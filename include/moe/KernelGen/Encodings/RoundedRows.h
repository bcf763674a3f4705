// Activations that are rounded to 8 bits, for the CPU's integer products.

#ifndef MOE_KERNELGEN_ENCODINGS_ROUNDEDROWS_H
#define MOE_KERNELGEN_ENCODINGS_ROUNDEDROWS_H

#include "moe/KernelGen/Atoms/ByteDot.h"

namespace moe::gen {

/// The activations that share a scale.
constexpr int roundedBlock = 32;

/// A block holds its codes, from -127 to 127, and an f32 scale. Then come the
/// sums of its groups, in the forms that its readers want.
class RoundedRows {
public:
  explicit RoundedRows(llvm::ArrayRef<ByteDot> readers);

  bool operator==(const RoundedRows &other) const;
  int64_t rowBytes(int64_t width) const {
    return width / roundedBlock * blockBytes;
  }

  /// Rounds the `roundedBlock` f32 at `source`. A NaN or an infinity among them
  /// goes into the scale.
  void round(Val source, Val block) const;

  static Val loadScale(Val block);
  /// For a reader with a bias: `ByteDot::makeSeed` of a group.
  Val loadSeed(const ByteDot &reader, Val block, int group) const;
  /// For a reader with offsets: the f32 sum of a group's rounded values.
  Val loadSum(const ByteDot &reader, Val block, int group) const;

  int blockBytes;

private:
  struct Sums {
    ByteDot reader;
    bool areSeeds;
    int offset;
    bool serves(const ByteDot &other, bool wantsSeeds) const;
  };
  const Sums *find(const ByteDot &reader, bool wantsSeeds) const;

  llvm::SmallVector<Sums, 2> sums;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_ROUNDEDROWS_H
