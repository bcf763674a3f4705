// Hopper's mbarriers, bulk copies and wgmma, after the sections of NVIDIA's PTX
// ISA that are named. Whatever is asynchronous ends as late as it may.

#include "Instructions.h"

#include <cstring>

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

/// "Async proxy"
void fenceProxy(Site) {
  Machine::current().lane->pending.needsProxyFence = false;
}

/// "Matrix Descriptor Format", for a K-major B with the 128-byte swizzle, in
/// which an address's bits 7 to 9 flip its bits 4 to 6.
std::vector<uint16_t> readB(uint64_t descriptor, uint32_t columns) {
  Machine &machine = Machine::current();
  if (descriptor >> 62 != 1 || descriptor >> 49 & 7)
    machine.fail("only the 128-byte swizzle with no base offset is modelled");
  uint32_t start = (descriptor & 0x3fff) << 4;
  uint32_t stride = (descriptor >> 32 & 0x3fff) << 4;
  // The field has 18 bits, and the executor's addresses need 19.
  start = SharedMemory::base + (start - SharedMemory::base) % (1 << 18);
  std::vector<uint16_t> b(size_t{columns} * 16);
  for (uint32_t piece = 0; piece < 2 * columns; ++piece) {
    uint32_t column = piece / 2;
    uint32_t at =
        start + column / 8 * stride + column % 8 * 128 + piece % 2 * 16;
    at ^= (at >> 7 & 7) << 4;
    std::memcpy(&b[size_t{piece} * 8], machine.shared(Read, at, 16, 16), 16);
  }
  return b;
}

/// "wgmma.fence"
void fenceProducts(Wave wave) {
  wave.front().pending.needsProductFence = false;
}

/// "wgmma.mma_async", with A in registers. The sums come at once.
void startProduct(Wave wave) {
  Machine &machine = Machine::current();
  Pending &pending = wave.front().pending;
  if (pending.needsProductFence)
    machine.fail("a group of wgmma with new operands needs a wgmma.fence");
  if (pending.needsProxyFence)
    machine.fail("wgmma needs a fence.proxy.async to see a cp.async");
  // The descriptor's two words come last, after the sums and A's four.
  auto words = static_cast<int>(wave.front().registers->operandWords);
  uint64_t descriptor = uint64_t{uniformOperand(wave, words - 1)} << 32 |
                        uniformOperand(wave, words - 2);
  pending.products.push_back(
      {descriptor, readB(descriptor, 2 * (words - 6)), pending.productGroups});
  multiplyInWarpgroup(wave, pending.products.back().b);
}

/// "wgmma.commit_group"
void commitProducts(Wave wave) {
  ++wave.front().pending.productGroups;
  wave.front().pending.needsProductFence = true;
}

/// "wgmma.wait_group". Until now a product may have been reading B.
void awaitProducts(Wave wave) {
  Pending &pending = wave.front().pending;
  uint32_t pendingGroups = uniformOperand(wave, 0);
  std::erase_if(pending.products, [&](const Product &product) {
    if (product.group + pendingGroups >= pending.productGroups)
      return false;
    if (readB(product.descriptor, product.b.size() / 16) != product.b)
      Machine::current().fail("race: B has changed under a running wgmma");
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
      {"llvm.nvvm.fence.proxy.async.shared_cta", fenceProxy},
      {"llvm.nvvm.setmaxnreg.inc.sync.aligned.u32", doNothing},
      {"llvm.nvvm.setmaxnreg.dec.sync.aligned.u32", doNothing},
      {"llvm.nvvm.wgmma.fence.sync.aligned", fenceProducts},
      {"wgmma.mma_async.sync.aligned.m64nNk16.f32.bf16.bf16", startProduct},
      {"llvm.nvvm.wgmma.commit_group.sync.aligned", commitProducts},
      {"llvm.nvvm.wgmma.wait_group.sync.aligned", awaitProducts},
  };
  return table;
}

} // namespace moe::executor
