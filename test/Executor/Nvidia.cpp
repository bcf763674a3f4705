// NVVM's intrinsics, after the sections of NVIDIA's PTX ISA that are named.

#include "Instructions.h"

#include <algorithm>
#include <cstring>

namespace moe::executor {
namespace {

using enum Machine::Access;

uint32_t blockCount(Site) { return Machine::current().launch->blocks; }

void barrier(Site site, uint32_t id) {
  if (id != 0)
    machineAt(site).fail("only barrier 0 is modelled, not ", id);
  blockBarrier(site);
}

template <int Mask = 0>
void requireAllLanes(Wave wave) {
  if (uniformOperand(wave, Mask) != ~0U)
    Machine::current().fail("only a member mask of all lanes is modelled");
}

/// "shfl.sync", with the operands mask, a, b and c.
template <bool IsButterfly>
void shuffle(Wave wave) {
  requireAllLanes(wave);
  exchange(wave, 1, [&](unsigned lane) {
    unsigned b = wave[lane].operand(2) & 31;
    unsigned c = wave[lane].operand(3);
    unsigned segment = c >> 8 & 31;
    unsigned last = (lane & segment) | (c & 31 & ~segment);
    unsigned source =
        IsButterfly ? lane ^ b : (lane & segment) | (b & ~segment);
    return source <= last ? source : lane;
  });
}

/// "vote.sync"
void vote(Wave wave) {
  requireAllLanes(wave);
  ballot(wave, 1);
}

/// "match.sync"
void matchAny(Wave wave) {
  requireAllLanes(wave);
  for (Lane &lane : wave) {
    uint32_t peers = 0;
    for (size_t other = 0; other < wave.size(); ++other)
      peers |= uint32_t(wave[other].operand(1) == lane.operand(1)) << other;
    lane.result() = peers;
  }
}

/// "redux.sync", whose mask comes last.
void reduceMax(Wave wave) {
  requireAllLanes<1>(wave);
  int32_t largest = INT32_MIN;
  for (const Lane &lane : wave)
    largest = std::max<int32_t>(largest, lane.operand(0));
  for (Lane &lane : wave)
    lane.result() = largest;
}

/// "prmt", in its generic form.
uint32_t permuteBytes(Site, uint32_t a, uint32_t b, uint32_t c) {
  uint64_t bytes = uint64_t(b) << 32 | a;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, c >>= 4) {
    int8_t byte = bytes >> (c & 7) * 8;
    result |= uint32_t(uint8_t(c & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

/// "cp.async". The target is poisoned now, and gets its data only once the lane
/// has waited for it.
template <uint32_t Bytes>
void copyPart(Site site, uint32_t target, uint64_t source,
              uint32_t sourceBytes) {
  Machine &machine = machineAt(site);
  if (sourceBytes > Bytes)
    machine.fail("cp.async cannot read ", sourceBytes, " of ", Bytes, " bytes");
  const void *data =
      sourceBytes ? machine.global(Read, source, sourceBytes, Bytes) : nullptr;
  poison(machine.shared(Write, target, Bytes, Bytes), Bytes);
  Pending &pending = machine.lane->pending;
  pending.copies.push_back(
      {target, data, Bytes, sourceBytes, pending.copyGroups});
}

template <uint32_t Bytes>
void copy(Site site, uint32_t target, uint64_t source) {
  copyPart<Bytes>(site, target, source, Bytes);
}

void commitCopies(Site) { ++Machine::current().lane->pending.copyGroups; }

void awaitCopies(Site site, uint32_t pendingGroups) {
  Pending &pending = machineAt(site).lane->pending;
  auto copy = pending.copies.begin();
  while (copy != pending.copies.end() &&
         copy->group + pendingGroups < pending.copyGroups)
    finishCopy(*copy++);
  pending.copies.erase(pending.copies.begin(), copy);
}

/// "ldmatrix": lanes 8m to 8m+7 give the addresses of matrix m's rows, and four
/// lanes in turn get one row, or one column if it is transposed.
template <int Matrices, bool IsTransposed>
void loadMatrix(Wave wave) {
  Machine &machine = Machine::current();
  for (int matrix = 0; matrix < Matrices; ++matrix) {
    uint16_t rows[8][8];
    for (int row = 0; row < 8; ++row) {
      machine.lane = &wave[8 * matrix + row];
      std::memcpy(rows[row],
                  machine.shared(Read, machine.lane->operand(0), 16, 16), 16);
    }
    for (int lane = 0; lane < 32; ++lane) {
      auto element = [&](int i) -> uint32_t {
        int along = lane % 4 * 2 + i;
        return IsTransposed ? rows[along][lane / 4] : rows[lane / 4][along];
      };
      wave[lane].result(matrix) = element(0) | element(1) << 16;
    }
  }
}

} // namespace

void finishCopy(const Copy &copy) {
  void *target = Machine::current().shared(Write, copy.target, copy.bytes, 1);
  std::memset(target, 0, copy.bytes);
  if (copy.sourceBytes)
    std::memcpy(target, copy.source, copy.sourceBytes);
}

std::span<const Instruction> nvidiaInstructions() {
  static const Instruction table[] = {
      {"llvm.nvvm.read.ptx.sreg.tid.x", threadId},
      {"llvm.nvvm.read.ptx.sreg.ctaid.x", blockId},
      {"llvm.nvvm.read.ptx.sreg.nctaid.x", blockCount},
      // A launch starts only when its predecessor has ended.
      {"llvm.nvvm.griddepcontrol.wait", doNothing},
      {"llvm.nvvm.griddepcontrol.launch.dependents", doNothing},
      {"llvm.nvvm.barrier.cta.sync.aligned.all", barrier},
      {"llvm.nvvm.bar.warp.sync", requireAllLanes<>},
      {"llvm.nvvm.shfl.sync.idx.i32", shuffle<false>},
      {"llvm.nvvm.shfl.sync.idx.f32", shuffle<false>},
      {"llvm.nvvm.shfl.sync.bfly.i32", shuffle<true>},
      {"llvm.nvvm.shfl.sync.bfly.f32", shuffle<true>},
      {"llvm.nvvm.vote.ballot.sync", vote},
      {"llvm.nvvm.match.any.sync.i32", matchAny},
      {"llvm.nvvm.redux.sync.max", reduceMax},
      {"llvm.nvvm.prmt", permuteBytes},
      {"llvm.nvvm.ex2.approx.ftz.f32", fastExp2},
      {"llvm.nvvm.cp.async.cg.shared.global.16", copy<16>},
      {"llvm.nvvm.cp.async.cg.shared.global.16.s", copyPart<16>},
      {"llvm.nvvm.cp.async.ca.shared.global.4", copy<4>},
      {"llvm.nvvm.cp.async.ca.shared.global.8", copy<8>},
      {"llvm.nvvm.cp.async.ca.shared.global.16", copy<16>},
      {"llvm.nvvm.cp.async.commit.group", commitCopies},
      {"llvm.nvvm.cp.async.wait.group", awaitCopies},
      {"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2.b16.p3", loadMatrix<2, false>},
      {"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3", loadMatrix<4, false>},
      {"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16.p3",
       loadMatrix<4, true>},
  };
  return table;
}

} // namespace moe::executor
