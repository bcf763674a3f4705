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
  hasPaused = false;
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
  phaseBarriers.clear();
  loopTurns = 0;
  for (Lane &each : Wave(lanes).first(launch->threads)) {
    each.fiber.restart(runLane);
    each.isPaused = false;
    each.pending = {};
  }
  std::vector<Wave> waves, atBarrier;
  for (unsigned first = 0; first < launch->threads; first += gpu.waveSize)
    waves.push_back(Wave(lanes).subspan(first, gpu.waveSize));

  while (!waves.empty()) {
    std::ranges::shuffle(waves, random);
    hasMoved = false;
    std::erase_if(waves, [&](Wave wave) {
      Stop stop = runWave(wave);
      if (stop == Stop::AtBarrier)
        atBarrier.push_back(wave);
      return stop != Stop::Paused;
    });
    // As on hardware, a barrier does not wait for waves that have ended.
    if (waves.empty()) {
      waves.swap(atBarrier);
      forgetAccesses();
    } else if (!hasMoved) {
      lane = &*std::ranges::find(waves.front(), true, &Lane::isPaused);
      fail("deadlock: this thread waits for a phase that nothing will end");
    }
  }
  for (const auto &[address, barrier] : phaseBarriers)
    if (!barrier.copies.empty()) {
      lane = &lanes.front();
      fail("the block ends while copies to its shared memory are under way");
    }
}

/// Links the lanes in a random order, from the scheduler and back to it.
void Machine::chainLanes(Wave wave, bool onlyPaused) {
  size_t flips = random() % wave.size();
  Lane *previous = &scheduler;
  for (size_t i = 0; i < wave.size(); ++i)
    if (std::exchange(wave[i ^ flips].isPaused, false) || !onlyPaused)
      previous = previous->next = &wave[i ^ flips];
  previous->next = &scheduler;
}

Machine::Stop Machine::runWave(Wave wave) {
  bool resumes = std::ranges::any_of(wave, &Lane::isPaused);
  hasMoved |= !resumes;
  chainLanes(wave, resumes);
  Lane &first = wave.front();
  while (true) {
    lane = scheduler.next;
    scheduler.fiber.switchTo(lane->fiber);
    if (std::exchange(hasPaused, false))
      return Stop::Paused;
    for (const Lane &other : wave)
      if (other.site != first.site)
        reportDivergence(first, other);
    if (!first.awaited)
      return first.site == kernelEnd ? Stop::Ended : Stop::AtBarrier;
    lane = &first;
    first.awaited(wave);
    if (std::exchange(resumes, false))
      chainLanes(wave, /*onlyPaused=*/false);
  }
}

void Machine::pause(Site site) {
  lane->isPaused = hasPaused = true;
  await(site, nullptr);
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
