#include "Machine.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace moe::executor {

constexpr unsigned mostThreads = 1024;

Machine::Machine(const Gpu &gpu, uint64_t seed, uint64_t loopLimit)
    : gpu(gpu), hiddenArguments(static_cast<std::array<uint32_t, 3> *>(
                    GlobalMemory::get().allocate(sizeof *hiddenArguments))),
      random(seed), loopLimit(loopLimit), lanes(mostThreads) {
  for (unsigned thread = 0; thread < mostThreads; ++thread) {
    lanes[thread].thread = thread;
    lanes[thread].wave = thread / gpu.waveSize;
  }
}

Machine::~Machine() { globalMemory.release(hiddenArguments); }

std::optional<Fault> Machine::run(const Launch &next) {
  if (next.threads == 0 || next.threads > mostThreads ||
      next.threads % gpu.waveSize != 0)
    return Fault{makeError("a block of ", next.threads,
                           " threads is not whole waves of ", gpu.waveSize,
                           ", up to ", mostThreads, " threads")
                     .message};
  if (next.sharedBytes > gpu.sharedKiB * 1024)
    return Fault{makeError("the launch asks for ", next.sharedBytes,
                           " bytes of shared memory, and ", gpu.name, " has ",
                           gpu.sharedKiB * 1024)
                     .message};
  running = this;
  launch = &next;
  *hiddenArguments = {next.blocks, 1, 1};
  scheduler.fiber.restart(runGrid);
  caller.switchTo(scheduler.fiber);
  return std::exchange(fault, std::nullopt);
}

void Machine::abandon() {
  Fiber().switchTo(caller);
  __builtin_unreachable();
}

void Machine::runGrid() {
  Machine &machine = current();
  // A random start and stride permute the blocks with no list of them.
  uint64_t blocks = machine.launch->blocks;
  uint64_t position = machine.random() % blocks;
  uint64_t stride = machine.random() % blocks;
  while (std::gcd(stride, blocks) != 1)
    ++stride;
  for (uint64_t done = 0; done < blocks; ++done) {
    position = (position + stride) % blocks;
    machine.block = position;
    machine.runBlock();
  }
  machine.abandon();
}

void Machine::runLane() {
  Machine &machine = current();
  machine.launch->entry(machine.launch->arguments.data());
  machine.await(kernelEnd, nullptr);
}

void Machine::runBlock() {
  sharedMemory.reset(launch->sharedBytes);
  loopTurns = 0;
  for (Lane &each : Wave(lanes).first(launch->threads)) {
    each.fiber.restart(runLane);
    each.copies.clear();
    each.committedGroups = 0;
  }
  std::array<Wave, mostThreads / 32> waves;
  auto end = waves.begin();
  for (unsigned first = 0; first < launch->threads; first += gpu.waveSize)
    *end++ = Wave(lanes).subspan(first, gpu.waveSize);

  // As on hardware, a barrier does not wait for waves that have ended.
  while (end != waves.begin()) {
    std::shuffle(waves.begin(), end, random);
    auto waiting = waves.begin();
    for (Wave wave : std::span(waves.begin(), end))
      if (runToBarrier(wave))
        *waiting++ = wave;
    end = waiting;
    sharedMemory.passBarrier();
  }
}

/// Links the lanes in a random order, from the scheduler and back to it.
void Machine::chainLanes(Wave wave) {
  size_t flips = random() % wave.size();
  Lane *previous = &scheduler;
  for (size_t i = 0; i < wave.size(); ++i)
    previous = previous->next = &wave[i ^ flips];
  previous->next = &scheduler;
}

/// False if the wave ended instead.
bool Machine::runToBarrier(Wave wave) {
  chainLanes(wave);
  Lane &first = wave.front();
  while (true) {
    lane = scheduler.next;
    scheduler.fiber.switchTo(lane->fiber);
    for (const Lane &other : wave)
      if (other.site != first.site)
        reportDivergence(first, other);
    if (!first.awaited)
      return first.site != kernelEnd;
    lane = &first;
    first.awaited(wave);
  }
}

void Machine::reportDivergence(Lane &first, const Lane &other) {
  bool hasEnded = first.site == kernelEnd || other.site == kernelEnd;
  fault = {makeError(hasEnded ? "divergent collective" : "deadlock",
                     ": this thread and thread ", other.thread,
                     " of its wave stop at different instructions")
               .message,
           block,
           first.thread,
           {first.site, other.site}};
  abandon();
}

void Machine::await(Site site, Collective collective, Registers *registers) {
  Lane &waiting = *lane;
  waiting.site = site;
  waiting.awaited = collective;
  waiting.registers = registers;
  lane = waiting.next;
  waiting.fiber.switchTo(lane->fiber);
}

void Machine::countLoopTurn(Site site) {
  if (++loopTurns <= loopLimit)
    return;
  lane->site = site;
  fail("endless loop: the block's loops have turned ", loopLimit, " times");
}

static const char *nameOf(Machine::Access access) {
  return access == Machine::Access::Read ? "read" : "write";
}

void *Machine::global(Access access, uint64_t address, uint64_t bytes,
                      uint32_t alignment) {
  if (!globalMemory.contains(address, bytes) && !lane->fiber.holds(address))
    fail("out of bounds: a ", nameOf(access), " of ", bytes, " bytes ",
         globalMemory.locate(address));
  if (address & (alignment - 1))
    fail("misaligned: a ", nameOf(access), " that claims alignment ", alignment,
         " is ", globalMemory.locate(address));
  return reinterpret_cast<void *>(address);
}

void *Machine::shared(Access access, uint32_t address, uint64_t bytes,
                      uint32_t alignment) {
  int64_t offset = static_cast<int32_t>(address - SharedMemory::base);
  if (offset < 0 || offset + bytes > sharedMemory.size())
    fail("out of bounds: a ", nameOf(access), " of ", bytes, " bytes at byte ",
         offset, " of shared memory of ", sharedMemory.size());
  if (offset & (alignment - 1))
    fail("misaligned: a ", nameOf(access), " that claims alignment ", alignment,
         " is at byte ", offset, " of shared memory");
  bool reads = access == Access::Read;
  if (!(reads ? sharedMemory.noteRead(offset, bytes, lane->wave)
              : sharedMemory.noteWrite(offset, bytes, lane->wave)))
    fail("race: a ", nameOf(access), " at byte ", offset,
         " of shared memory, which another wave has ",
         reads ? "written" : "read", " since the last barrier");
  return sharedMemory.at(offset);
}

} // namespace moe::executor
