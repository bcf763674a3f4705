#include "Instructions.h"

#include <bit>
#include <cmath>

namespace moe::executor {

const Instruction *findInstruction(std::string_view name) {
  for (auto table :
       {hostInstructions(), nvidiaInstructions(), hopperInstructions(),
        amdInstructions(), matrixInstructions()})
    for (const Instruction &instruction : table)
      if (instruction.name == name)
        return &instruction;
  return nullptr;
}

uint32_t threadId(Site) { return Machine::current().lane->thread; }
uint32_t blockId(Site) { return Machine::current().block; }
void blockBarrier(Site site) { Machine::current().await(site, nullptr); }
void doNothing(Site) {}

uint32_t fastExp2(Site, uint32_t power) {
  float result = std::exp2(std::bit_cast<float>(power));
  return std::fpclassify(result) == FP_SUBNORMAL
             ? 0
             : std::bit_cast<uint32_t>(result);
}

void ballot(Wave wave, int vote) {
  uint64_t votes = 0;
  for (size_t lane = 0; lane < wave.size(); ++lane)
    votes |= uint64_t(wave[lane].operand(vote) != 0) << lane;
  for (Lane &lane : wave) {
    lane.result(0) = votes;
    lane.result(1) = votes >> 32;
  }
}

uint32_t uniformOperand(Wave wave, int index) {
  uint32_t first = wave.front().operand(index);
  for (const Lane &lane : wave)
    if (lane.operand(index) != first)
      Machine::current().fail("operand ", index, " must be uniform, and is ",
                              first, " here but ", lane.operand(index),
                              " in thread ", lane.thread);
  return first;
}

void requireWaveSize(Wave wave, size_t size) {
  if (wave.size() != size)
    Machine::current().fail("the instruction is for waves of ", size, ", not ",
                            wave.size());
}

template <Machine::Access Kind>
static void *global(Site site, uint64_t address, uint64_t bytes,
                    uint32_t alignment) {
  return machineAt(site).global(Kind, address, bytes, alignment);
}

template <Machine::Access Kind>
static void *shared(Site site, uint32_t address, uint64_t bytes,
                    uint32_t alignment) {
  return machineAt(site).shared(Kind, address, bytes, alignment);
}

static void await(Site site, Collective collective, Registers *registers) {
  Machine::current().await(site, collective, registers);
}

static void turnLoop(Site site) { Machine::current().countLoopTurn(site); }

std::span<const Instruction> hostInstructions() {
  using enum Machine::Access;
  static const Instruction table[] = {
      {"read.global", global<Read>},
      {"write.global", global<Write>},
      {"read.shared", shared<Read>},
      {"write.shared", shared<Write>},
      {"await", await},
      {"loop", turnLoop},
  };
  return table;
}

} // namespace moe::executor
