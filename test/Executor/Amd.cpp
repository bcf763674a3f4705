// AMDGPU's intrinsics, each under the name of its instruction in AMD's ISA.

#include "Instructions.h"

namespace moe::executor {
namespace {

constexpr unsigned rowLanes = 16;

void *hiddenArguments(Site) { return Machine::current().hiddenArguments; }

/// Lanes run in step on hardware. Here they do only if something gathers them.
void waveBarrier(Wave) {}

/// DS_BPERMUTE_B32, whose addresses count bytes.
void backwardPermute(Wave wave) {
  exchange(wave, 1, [&](unsigned lane) {
    return wave[lane].operand(0) / 4 % wave.size();
  });
}

/// V_READLANE_B32
void readLane(Wave wave) {
  unsigned source = uniformOperand(wave, 1) % wave.size();
  exchange(wave, 0, [&](unsigned) { return source; });
}

/// V_READFIRSTLANE_B32
void readFirstLane(Wave wave) {
  exchange(wave, 0, [](unsigned) { return 0; });
}

/// V_CMP into a scalar register.
template <size_t Lanes>
void vote(Wave wave) {
  requireWaveSize(wave, Lanes);
  ballot(wave, 0);
}

/// DPP, with the operands old, source, control, row mask and bank mask.
void moveInRow(Wave wave) {
  const Lane &first = wave.front();
  uint32_t control = first.operand(2);
  if ((first.operand(3) & first.operand(4)) != 0xf)
    Machine::current().fail("DPP is modelled only for all rows and banks");
  auto flip = [&](unsigned bits) {
    exchange(wave, 1, [&](unsigned lane) { return lane ^ bits; });
  };
  bool isRdna = Machine::current().gpu.name.starts_with("gfx1");
  if (control <= 0xff) // QUAD_PERM
    exchange(wave, 1, [&](unsigned lane) {
      return (lane & ~3U) | (control >> lane % 4 * 2 & 3);
    });
  else if (control == 0x140) // ROW_MIRROR
    flip(rowLanes - 1);
  else if (control == 0x141) // ROW_HALF_MIRROR
    flip(rowLanes / 2 - 1);
  else if (isRdna && control >> 4 == 0x16) // ROW_XMASK
    flip(control % rowLanes);
  else
    Machine::current().fail("DPP control ", control, " is not modelled here");
}

/// V_PERMLANEX16_B32, with the operands old, source and two words of choices.
void permuteAcrossRows(Wave wave) {
  uint64_t choices =
      uint64_t(uniformOperand(wave, 3)) << 32 | uniformOperand(wave, 2);
  exchange(wave, 1, [&](unsigned lane) {
    return (lane / rowLanes ^ 1) * rowLanes +
           (choices >> lane % rowLanes * 4 & 15);
  });
}

/// V_PERM_B32
uint32_t permuteBytes(Site, uint32_t high, uint32_t low, uint32_t selector) {
  uint64_t bytes = uint64_t(high) << 32 | low;
  uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    uint8_t choice = selector >> shift;
    uint8_t byte = choice == 12 ? 0 : 0xff;
    if (choice < 8)
      byte = bytes >> 8 * choice;
    else if (choice < 12)
      byte = -(bytes >> (16 * (choice - 8) + 15) & 1);
    result |= uint32_t(byte) << shift;
  }
  return result;
}

} // namespace

std::span<const Instruction> amdInstructions() {
  static const Instruction table[] = {
      {"llvm.amdgcn.workitem.id.x", threadId},
      {"llvm.amdgcn.workgroup.id.x", blockId},
      {"llvm.amdgcn.implicitarg.ptr", hiddenArguments},
      {"llvm.amdgcn.s.barrier", blockBarrier},
      {"llvm.amdgcn.wave.barrier", waveBarrier},
      {"llvm.amdgcn.sched.barrier", doNothing},
      {"llvm.amdgcn.ds.bpermute", backwardPermute},
      {"llvm.amdgcn.readlane.i32", readLane},
      {"llvm.amdgcn.readfirstlane.i32", readFirstLane},
      {"llvm.amdgcn.ballot.i32", vote<32>},
      {"llvm.amdgcn.ballot.i64", vote<64>},
      {"llvm.amdgcn.update.dpp.i32", moveInRow},
      {"llvm.amdgcn.permlanex16.i32", permuteAcrossRows},
      {"llvm.amdgcn.perm", permuteBytes},
      {"llvm.amdgcn.exp2.f32", fastExp2},
  };
  return table;
}

} // namespace moe::executor
