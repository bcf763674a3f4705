// The kinds of processor that the CPU's kernels are generated for.

#ifndef MOE_KERNELGEN_CPU_INSTRUCTIONSET_H
#define MOE_KERNELGEN_CPU_INSTRUCTIONSET_H

#include "moe/Target/Target.h"

#include <string>
#include <vector>

namespace moe::gen {

struct InstructionSet {
  /// The instruction that multiplies bytes.
  enum class Dot : uint8_t {
    None,
    Pairs,         ///< Unsigned by signed, two into each 16-bit lane.
    UnsignedQuads, ///< Unsigned by signed, four into each 32-bit lane.
    SignedQuads
  };

  std::string triple;
  /// As LLVM names them. The runtime checks for each.
  std::vector<std::string> features;
  Dot dot = Dot::None;
  /// The 32-bit lanes of a register.
  int lanes = 4;
  /// The sums that an integer product keeps in registers: this many rows of the
  /// input by a strip of this many rows of the weights.
  int registerRows = 0;
  int stripWidth = 0;
  /// For weights in the file's layout, whose whole block is one loop body. That
  /// should fit the cache of decoded instructions.
  int fileStripWidth = 0;

  /// Whether it has `kern.look_up`.
  bool permutesWords() const { return dot == Dot::UnsignedQuads; }
};

/// For the target `cpu`, the best that this machine has.
const InstructionSet &getInstructionSet(const Target &target);

} // namespace moe::gen

#endif // MOE_KERNELGEN_CPU_INSTRUCTIONSET_H
