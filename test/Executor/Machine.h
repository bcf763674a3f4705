// Runs a retargeted kernel, a block at a time, with a fiber for each lane.
//
// A lane runs until it needs others. Once all lanes of its wave wait at the
// same instruction, that is done for them together. A wave keeps going until it
// must wait, so waves are as far out of step as hardware could ever have them.

#ifndef MOE_TEST_EXECUTOR_MACHINE_H
#define MOE_TEST_EXECUTOR_MACHINE_H

#include "Fiber.h"
#include "Gpu.h"
#include "Memory.h"
#include "moe/Support/Result.h"

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <span>

namespace moe::executor {

/// An instruction's position in its kernel.
using Site = uint32_t;
constexpr Site kernelEnd = ~Site(0);

/// A collective instruction's operands and results in one lane, as 32-bit
/// words. A narrower operand takes a whole word.
struct Registers {
  uint32_t operands[140];
  uint32_t results[128];
  uint32_t operandWords;
  uint32_t resultWords;
};

/// A `cp.async` or a bulk copy that is under way.
struct Copy {
  uint32_t target;
  const void *source;
  uint32_t bytes;
  /// Zeros follow these.
  uint32_t sourceBytes;
  uint32_t group;
};

/// An `mbarrier`, or a named barrier.
struct PhaseBarrier {
  uint32_t arrivals;
  uint32_t missingArrivals = arrivals;
  int64_t missingBytes = 0;
  bool parity = false;
  /// These end with the phase.
  std::vector<Copy> copies;
  /// Whether this phase and the last have any from a `cp.async`.
  bool hasPieces = false, hadPieces = false;
};

/// Rows of 32 bytes that a `wgmma` under way has read from shared memory.
struct SharedOperand {
  uint64_t descriptor;
  bool isTransposed;
  uint32_t firstRow;
  std::vector<uint8_t> rows;
  uint32_t group;
};

/// What a lane has begun and not yet awaited.
struct Pending {
  std::vector<Copy> copies;
  uint32_t copyGroups = 0;
  bool needsProxyFence = false;
  // A wave's first lane keeps these for all.
  std::vector<SharedOperand> sharedOperands;
  uint32_t productGroups = 0;
  bool needsProductFence = true;
};

struct Lane;
using Wave = std::span<Lane>;
using Collective = void (*)(Wave);

struct Lane {
  Fiber fiber;
  /// What runs when this lane waits.
  Lane *next = nullptr;
  unsigned thread = 0;
  unsigned wave = 0;

  Site site = 0;
  /// What it waits for; null at a barrier of the block.
  Collective awaited = nullptr;
  Registers *registers = nullptr;
  /// It lets other waves run, and then goes on by itself.
  bool isPaused = false;
  Pending pending;

  uint32_t operand(int index) const { return registers->operands[index]; }
  uint32_t &result(int index = 0) const { return registers->results[index]; }
};

struct Launch {
  void (*entry)(const uint64_t *arguments);
  std::vector<uint64_t> arguments;
  unsigned blocks;
  unsigned threads;
  unsigned sharedBytes;
  /// The parameters that are passed by value, to which `arguments` point.
  std::vector<std::shared_ptr<char[]>> structs;
};

struct Fault {
  std::string message;
  unsigned block;
  unsigned thread;
  /// Where that thread is, and where the one that it disagrees with is.
  std::vector<Site> sites;
};

class Machine {
public:
  /// The seed decides the order of blocks, waves and lanes. A block whose loops
  /// take more than `loopLimit` turns in all is taken to hang.
  Machine(const Gpu &gpu, uint64_t seed, uint64_t loopLimit = 1 << 28);
  ~Machine();

  /// Ends at the first fault. One machine runs at a time.
  std::optional<Fault> run(const Launch &launch);

  // The rest is for the instructions of the running kernel.

  static Machine &current() { return *running; }

  /// Suspends the lane until its wave has done `collective`, or if that is
  /// null, until the block has met.
  void await(Site site, Collective collective, Registers *registers = nullptr);
  /// Lets other waves run, at least once, until `isOver` holds.
  template <typename IsOver>
  void pauseUntil(Site site, IsOver isOver) {
    do
      pause(site);
    while (!isOver());
    hasMoved = true;
  }
  /// What waves have done so far cannot race with what they do next.
  void forgetAccesses() { sharedMemory.passBarrier(); }
  void countLoopTurn(Site site);

  /// Check an access by `lane`, and return where the host has the bytes.
  enum class Access : uint8_t { Read, Write };
  void *global(Access access, uint64_t address, uint64_t bytes,
               uint32_t alignment);
  void *shared(Access access, uint32_t address, uint64_t bytes,
               uint32_t alignment);

  /// Blames `lane` at its site, and never resumes the kernel.
  template <typename... Parts>
  [[noreturn, gnu::noinline, gnu::cold]] void fail(Parts... parts) {
    fault = {makeError(parts...).message, block, lane->thread, {lane->site}};
    abandon();
  }

  const Gpu &gpu;
  const Launch *launch = nullptr;
  unsigned block = 0;
  Lane *lane = nullptr;
  /// The block's, by an `mbarrier`'s address or a named barrier's number.
  std::map<uint32_t, PhaseBarrier> phaseBarriers;
  /// AMD's hidden kernel arguments, as far as they are supplied: block counts.
  std::array<uint32_t, 3> *const hiddenArguments;

private:
  static void runLane();
  static void runGrid();
  void runBlock();
  void chainLanes(Wave wave, bool onlyPaused);
  enum class Stop : uint8_t { Paused, AtBarrier, Ended };
  Stop runWave(Wave wave);
  void pause(Site site);
  [[noreturn]] void reportDivergence(Lane &first, const Lane &other);
  [[noreturn]] void abandon();

  static inline Machine *running = nullptr;

  std::mt19937_64 random;
  const uint64_t loopLimit;
  uint64_t loopTurns = 0;
  bool hasMoved = false;
  bool hasPaused = false;
  GlobalMemory &globalMemory = GlobalMemory::get();
  SharedMemory sharedMemory;
  std::vector<Lane> lanes;
  /// The scheduler has a fiber too, so that it can fail as a lane does.
  Lane scheduler;
  Fiber caller;
  std::optional<Fault> fault;
};

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_MACHINE_H
