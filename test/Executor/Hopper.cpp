// Hopper's mbarriers, bulk copies and wgmma, after the sections of NVIDIA's PTX
// ISA that are named. Whatever is asynchronous ends as late as it may.

#include "../Runtime/FakeTensorMap.h"
#include "Instructions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

namespace moe::executor {
namespace {

using enum Machine::Access;

/// "mbarrier.init"
void initBarrier(Site site, uint32_t address, uint32_t arrivals) {
  Machine &machine = machineAt(site);
  poison(machine.shared(Write, address, 8, 8), 8);
  machine.phaseBarriers.insert_or_assign(address, PhaseBarrier{arrivals});
}

PhaseBarrier &findBarrier(Site site, uint32_t address) {
  Machine &machine = machineAt(site);
  auto found = machine.phaseBarriers.find(address);
  if (found == machine.phaseBarriers.end())
    machine.fail("the mbarrier is not initialised");
  return found->second;
}

/// "Phase Completion of the mbarrier object". It is put off until someone asks.
void endPhaseIfDue(PhaseBarrier &barrier) {
  if (barrier.missingArrivals || barrier.missingBytes)
    return;
  for (const Copy &copy : std::exchange(barrier.copies, {}))
    finishCopy(copy);
  barrier.hadPieces = std::exchange(barrier.hasPieces, false);
  barrier.missingArrivals = barrier.arrivals;
  barrier.parity = !barrier.parity;
  Machine::current().forgetAccesses();
}

void countArrival(PhaseBarrier &barrier) {
  endPhaseIfDue(barrier);
  if (!barrier.missingArrivals--)
    Machine::current().fail("the phase has had all of its ", barrier.arrivals,
                            " arrivals");
}

void awaitPhase(Site site, PhaseBarrier &barrier, bool parity) {
  Machine &machine = Machine::current();
  machine.pauseUntil(site, [&] {
    if (barrier.parity == parity)
      endPhaseIfDue(barrier);
    return barrier.parity != parity;
  });
  machine.lane->pending.needsProxyFence |= barrier.hadPieces;
}

/// "mbarrier.arrive". Others may go on at once. The state that it returns is
/// opaque, and no instruction here takes it.
uint64_t arriveExpecting(Site site, uint32_t address, uint32_t bytes) {
  PhaseBarrier &barrier = findBarrier(site, address);
  countArrival(barrier);
  barrier.missingBytes += bytes;
  Machine::current().pauseUntil(site, [] { return true; });
  return 0;
}

uint64_t arrive(Site site, uint32_t address) {
  return arriveExpecting(site, address, 0);
}

/// "cp.async.mbarrier.arrive", with `.noinc`.
void arriveAfterCopies(Site site, uint32_t address) {
  PhaseBarrier &barrier = findBarrier(site, address);
  countArrival(barrier);
  std::vector<Copy> &copies = Machine::current().lane->pending.copies;
  barrier.hasPieces |= !copies.empty();
  barrier.copies.insert(barrier.copies.end(), copies.begin(), copies.end());
  copies.clear();
}

/// "mbarrier.try_wait", in a loop.
void awaitParity(Site site, uint32_t address, uint32_t parity, uint32_t) {
  awaitPhase(site, findBarrier(site, address), parity);
}

/// "barrier.sync", with a number of threads.
void namedBarrier(Site site, uint32_t id, uint32_t threads) {
  PhaseBarrier &barrier =
      machineAt(site).phaseBarriers.try_emplace(id, threads).first->second;
  countArrival(barrier);
  awaitPhase(site, barrier, barrier.parity);
}

/// "cp.async.bulk"
void copyBulk(Site site, uint32_t target, uint32_t address, uint64_t source,
              uint32_t bytes, uint32_t, uint64_t, uint32_t isMulticast,
              uint32_t) {
  Machine &machine = machineAt(site);
  if (isMulticast)
    machine.fail("clusters are not modelled");
  if (bytes % 16)
    machine.fail("a bulk copy of ", bytes, " bytes is no multiple of 16");
  PhaseBarrier &barrier = findBarrier(site, address);
  const void *data = machine.global(Read, source, bytes, 16);
  poison(machine.shared(Write, target, bytes, 16), bytes);
  barrier.copies.push_back({target, data, bytes, bytes});
  barrier.missingBytes -= bytes;
}

/// "Swizzling Modes": with 128 bytes, an address's bits 7 to 9 flip its bits 4
/// to 6.
uint32_t swizzle(uint32_t address) { return address ^ (address >> 7 & 7) << 4; }

/// "cp.async.bulk.tensor", in tiled mode. A box's rows lie one after the other,
/// and what is out of bounds becomes zeros.
void copyBox(Site site, uint32_t target, uint32_t address, uint64_t mapAddress,
             const std::vector<uint32_t> &corner, bool isMulticast) {
  Machine &machine = machineAt(site);
  if (isMulticast)
    machine.fail("clusters are not modelled");
  if (std::ranges::none_of(machine.launch->structs, [&](const auto &each) {
        return reinterpret_cast<uintptr_t>(each.get()) == mapAddress;
      }))
    machine.fail("only a tensor map that is a parameter is modelled");
  const auto &map = *reinterpret_cast<const fake::TensorMap *>(mapAddress);
  if (map.rank != corner.size())
    machine.fail("the tensor map has ", map.rank, " dimensions");
  PhaseBarrier &barrier = findBarrier(site, address);
  uint32_t rows =
      std::reduce(map.box + 1, map.box + map.rank, 1U, std::multiplies());
  poison(machine.shared(Write, target, rows * 128, 128), size_t{rows} * 128);
  barrier.missingBytes -= int64_t{rows} * 128;
  for (uint32_t piece = 0; piece < rows * 8; ++piece) {
    uint64_t source = map.address;
    uint32_t bytes = 16;
    for (uint32_t i = 0, rest = piece * 8; i < map.rank; rest /= map.box[i++]) {
      uint32_t index = corner[i] + rest % map.box[i];
      source += index * map.strides[i];
      if (index >= map.extents[i])
        bytes = 0;
      else if (i == 0)
        bytes = 2 * std::min(8U, map.extents[0] - index);
    }
    barrier.copies.push_back(
        {swizzle(target + piece * 16),
         bytes ? machine.global(Read, source, bytes, 16) : nullptr, 16, bytes});
  }
}

template <typename... Index>
void copyBoxAt(Site site, uint32_t target, uint32_t address, uint64_t map,
               Index... corner, uint32_t, uint64_t, uint32_t isMulticast,
               uint32_t, uint32_t) {
  copyBox(site, target, address, map, {corner...}, isMulticast);
}

/// "cvt.rn.satfinite.e4m3x2.f32": the first operand goes to the upper byte.
uint16_t roundToE4M3(Site, uint32_t high, uint32_t low) {
  auto round = [](uint32_t bits) {
    float size = std::fabs(std::bit_cast<float>(bits));
    uint8_t code = std::isnan(size) ? 0x7f : 0;
    for (; code < 0x7e; ++code) {
      float middle = (widenE4M3(code) + widenE4M3(code + 1)) / 2;
      if (size < middle || (size == middle && code % 2 == 0))
        break;
    }
    return bits >> 31 << 7 | code;
  };
  return round(high) << 8 | round(low);
}

/// "Async proxy"
void fenceProxy(Site) {
  Machine::current().lane->pending.needsProxyFence = false;
}

/// "Matrix Descriptor Format", with the 128-byte swizzle, and its "Canonical
/// Layouts": K-major or, for up to 64 rows of 16 bits, M-major.
std::vector<uint8_t> readRows(uint64_t descriptor, bool isTransposed,
                              uint32_t firstRow, size_t rows) {
  Machine &machine = Machine::current();
  if (descriptor >> 62 != 1 || descriptor >> 49 & 7)
    machine.fail("only the 128-byte swizzle with no base offset is modelled");
  uint32_t start = (descriptor & 0x3fff) << 4;
  uint32_t stride = (descriptor >> 32 & 0x3fff) << 4;
  // The field has 18 bits, and the executor's addresses need 19.
  start = SharedMemory::base + (start - SharedMemory::base) % (1 << 18);
  std::vector<uint8_t> bytes(rows * 32);
  uint32_t size = isTransposed ? 2 : 16;
  for (uint32_t byte = 0; byte < bytes.size(); byte += size) {
    uint32_t line = firstRow + byte / 32;
    uint32_t inLine = byte % 32;
    if (isTransposed)
      inLine = 2 * std::exchange(line, inLine / 2);
    uint32_t at = swizzle(start + line / 8 * stride + line % 8 * 128 + inLine);
    std::memcpy(&bytes[byte], machine.shared(Read, at, size, size), size);
  }
  return bytes;
}

/// "wgmma.fence"
void fenceProducts(Wave wave) {
  wave.front().pending.needsProductFence = false;
}

/// The descriptor is two of the operands.
std::vector<uint8_t> beginToRead(Wave wave, int operand, uint32_t firstRow,
                                 size_t rows, bool isTransposed = false) {
  Pending &pending = wave.front().pending;
  if (pending.needsProductFence)
    Machine::current().fail(
        "a group of wgmma with new operands needs a wgmma.fence");
  if (pending.needsProxyFence)
    Machine::current().fail(
        "wgmma needs a fence.proxy.async to see a cp.async");
  uint64_t descriptor = uint64_t{uniformOperand(wave, operand + 1)} << 32 |
                        uniformOperand(wave, operand);
  pending.sharedOperands.push_back(
      {descriptor, isTransposed, firstRow,
       readRows(descriptor, isTransposed, firstRow, rows),
       pending.productGroups});
  return pending.sharedOperands.back().rows;
}

/// "wgmma.mma_async", with A in four registers. The sums come at once.
template <Operands Type, bool HasPredicate>
void multiplyRegisters(Wave wave) {
  auto sums = static_cast<int>(wave.front().registers->resultWords);
  bool adds = !HasPredicate || uniformOperand(wave, sums + 6);
  multiplyInWarpgroup(wave, Type, adds, {},
                      beginToRead(wave, sums + 4, 0, size_t{2} * sums));
}

/// The same with A's descriptor. After B's, it is told to add, not to negate
/// either, whether to transpose A, and not to transpose B.
template <Operands Type>
void multiplyShared(Wave wave) {
  auto sums = static_cast<int>(wave.front().registers->resultWords);
  for (int i : {0, 1, 2, 4})
    if (uniformOperand(wave, sums + 4 + i) != (i < 3 ? 1 : 0))
      Machine::current().fail("this form of wgmma is not modelled");
  auto a = beginToRead(wave, sums, wave.front().wave % 4 * 16, 16,
                       uniformOperand(wave, sums + 7));
  multiplyInWarpgroup(wave, Type, true, a,
                      beginToRead(wave, sums + 2, 0, size_t{2} * sums));
}

/// "wgmma.commit_group"
void commitProducts(Wave wave) {
  ++wave.front().pending.productGroups;
  wave.front().pending.needsProductFence = true;
}

/// "wgmma.wait_group". Until now a product may have been reading.
void awaitProducts(Wave wave) {
  Pending &pending = wave.front().pending;
  uint32_t pendingGroups = uniformOperand(wave, 0);
  std::erase_if(pending.sharedOperands, [&](const SharedOperand &operand) {
    if (operand.group + pendingGroups >= pending.productGroups)
      return false;
    if (readRows(operand.descriptor, operand.isTransposed, operand.firstRow,
                 operand.rows.size() / 32) != operand.rows)
      Machine::current().fail(
          "race: an operand has changed under a running wgmma");
    return true;
  });
}

} // namespace

std::span<const Instruction> hopperInstructions() {
  static const Instruction table[] = {
      {"llvm.nvvm.mbarrier.init.shared", initBarrier},
      {"llvm.nvvm.mbarrier.arrive.shared", arrive},
      {"llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta",
       arriveExpecting},
      {"llvm.nvvm.cp.async.mbarrier.arrive.noinc.shared", arriveAfterCopies},
      {"mbarrier.try_wait.parity.shared.b64", awaitParity},
      {"llvm.nvvm.barrier.cta.sync.aligned.count", namedBarrier},
      {"llvm.nvvm.cp.async.bulk.global.to.shared.cluster", copyBulk},
      {"llvm.nvvm.cp.async.bulk.tensor.g2s.tile.2d",
       &copyBoxAt<uint32_t, uint32_t>},
      {"llvm.nvvm.cp.async.bulk.tensor.g2s.tile.3d",
       &copyBoxAt<uint32_t, uint32_t, uint32_t>},
      {"llvm.nvvm.cp.async.bulk.tensor.g2s.tile.4d",
       &copyBoxAt<uint32_t, uint32_t, uint32_t, uint32_t>},
      {"llvm.nvvm.ff.to.e4m3x2.rn", roundToE4M3},
      {"llvm.nvvm.fence.proxy.async.shared_cta", fenceProxy},
      {"llvm.nvvm.setmaxnreg.inc.sync.aligned.u32", doNothing},
      {"llvm.nvvm.setmaxnreg.dec.sync.aligned.u32", doNothing},
      {"llvm.nvvm.wgmma.fence.sync.aligned", fenceProducts},
      {"wgmma k16.f32.bf16.bf16 shared", multiplyShared<Operands::Bf16>},
      {"wgmma k16.f32.f16.f16 shared", multiplyShared<Operands::F16>},
      {"wgmma k16.f32.bf16.bf16 1, 1, 1, 0",
       multiplyRegisters<Operands::Bf16, false>},
      {"wgmma k32.f32.e4m3.e4m3 1, 1, 1",
       multiplyRegisters<Operands::E4M3, false>},
      {"wgmma k32.f32.e4m3.e4m3 p, 1, 1",
       multiplyRegisters<Operands::E4M3, true>},
      {"llvm.nvvm.wgmma.commit_group.sync.aligned", commitProducts},
      {"llvm.nvvm.wgmma.wait_group.sync.aligned", awaitProducts},
  };
  return table;
}

} // namespace moe::executor
