// What the executor does in place of each GPU intrinsic.

#ifndef MOE_TEST_EXECUTOR_INSTRUCTIONS_H
#define MOE_TEST_EXECUTOR_INSTRUCTIONS_H

#include "Machine.h"

namespace moe::executor {

struct Instruction {
  /// `function` needs one lane alone. It takes each operand's bits as an
  /// integer, and returns the result's.
  template <typename Result, typename... Operands>
  Instruction(std::string_view name, Result (*function)(Site, Operands...))
      : name(name), function(reinterpret_cast<void *>(function)) {}
  Instruction(std::string_view name, Collective collective)
      : name(name), function(reinterpret_cast<void *>(collective)),
        isCollective(true) {}

  /// In LLVM IR, with the suffixes for its types; or in assembly.
  std::string_view name;
  void *function;
  bool isCollective = false;
};

std::span<const Instruction> nvidiaInstructions();
std::span<const Instruction> hopperInstructions();
std::span<const Instruction> amdInstructions();
std::span<const Instruction> matrixInstructions();
/// What retargeting adds to a kernel.
std::span<const Instruction> hostInstructions();

/// Null if there is none.
const Instruction *findInstruction(std::string_view name);

// Both vendors have these.

uint32_t threadId(Site);
uint32_t blockId(Site);
void blockBarrier(Site site);
void doNothing(Site);
/// Subnormal results become zero.
uint32_t fastExp2(Site, uint32_t power);

/// Puts the data where the poison was.
void finishCopy(const Copy &copy);

/// A warp's share of a `wgmma`, whose operands have rows of 32 bytes. The
/// lanes' operands are their sums, and then A unless `a` has it.
enum class Operands : uint8_t { Bf16, F16, E4M3 };
void multiplyInWarpgroup(Wave wave, Operands type, bool adds,
                         std::span<const uint8_t> a,
                         std::span<const uint8_t> b);
/// Exact, and NaN for the two codes that are none.
float widenE4M3(uint8_t bits);

/// The machine, with the running lane at `site`.
inline Machine &machineAt(Site site) {
  Machine &machine = Machine::current();
  machine.lane->site = site;
  return machine;
}

/// Gives each lane the operand `value` of the lane that `sourceOf` names.
template <typename SourceOf>
void exchange(Wave wave, int value, SourceOf sourceOf) {
  for (unsigned lane = 0; lane < wave.size(); ++lane)
    wave[lane].result() = wave[sourceOf(lane)].operand(value);
}

/// Gives each lane a bit for every lane whose operand `vote` is set.
void ballot(Wave wave, int vote);
/// Fails unless all lanes agree on that operand.
uint32_t uniformOperand(Wave wave, int index);
void requireWaveSize(Wave wave, size_t size);

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_INSTRUCTIONS_H
