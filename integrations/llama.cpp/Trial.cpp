#include "Trial.h"

#include "Compiler.h"
#include "Hooks.h"
#include "Runner.h"
#include "Sample.h"
#include "Weights.h"
#include "moe/Support/Cores.h"
#include "moe/Support/TrustedFile.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iomanip>

namespace moe::ggml {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Rounding makes a few percent, and tips some tokens' choice of experts.
constexpr double mostDifference = 0.1;
constexpr size_t rowsPerOutlier = 8;
/// Single tokens take turns, so that no cache holds all their experts.
constexpr int shortCopies = 8;
/// Less is within the noise.
constexpr double mostSlowdown = 1.05;
constexpr std::string_view passed = "passed: ";

/// Guards each `Program::verdict`. One trial would also disturb another.
static std::mutex &mutex = *new std::mutex;

namespace {
struct Side {
  std::vector<std::vector<float>> rows;
  Seconds time = Seconds::max();
};

struct Batch {
  int64_t tokens;
  int copies;
  std::unique_ptr<Sample> sample;
  Side stock, ours;

  double getSpeedUp() const { return stock.time / ours.time; }
  bool isSlower() const { return getSpeedUp() * mostSlowdown < 1; }
};
} // namespace

/// The batch that llama.cpp plans for, or what takes a CPU about a second.
static int64_t countLongTokens(const Block &block, Device *device) {
  constexpr int64_t cpuProducts = int64_t{8} << 30;
  int64_t products = 1;
  for (const Tensor *node : block.tensors)
    if (multipliesExperts(node))
      products +=
          node->sources[0]->extents[0] * node->extents[0] * node->extents[1];
  int64_t most = isGpu(device) ? artifactTokens : cpuProducts / products;
  return std::bit_floor<uint64_t>(
      std::max<int64_t>(std::min(block.tokens, most), 2));
}

static std::string findVerdictFile(const Block &block, const Program &program) {
  std::ostringstream path;
  path << program.entry.stem << '-' << std::hex
       << std::hash<std::string>()(
              makeError(program.entry.contentsHash,
                        api.backend_dev_description(program.device),
                        api.version(), ' ',
                        countLongTokens(block, program.device))
                  .message)
       << ".trial";
  return path.str();
}

static Status applyVerdict(const Program &program, const std::string &verdict,
                           const std::string &path) {
  record("tried on " +
         std::string(api.backend_dev_description(program.device)) + ": " +
         verdict);
  program.verdict = verdict.starts_with(passed)
                        ? Status()
                        : makeError(verdict, "; to try again, delete ", path);
  return *program.verdict;
}

std::optional<Status> recallVerdict(const Block &block,
                                    const Program &program) {
  if (isSwitchedOn("MOE_NO_TRIAL"))
    return Status();
  std::lock_guard lock(mutex);
  if (program.verdict)
    return program.verdict;
  std::string path = findVerdictFile(block, program);
  std::string verdict;
  if (!checkIsOwn(path) || !getline(std::ifstream(path), verdict) ||
      verdict.empty())
    return std::nullopt;
  return applyVerdict(program, verdict, path);
}

static Status measure(Backend *backend, const Sample &sample, bool isTimed,
                      Side &side) {
  auto run = [&]() -> Result<Seconds> {
    Clock::time_point start = Clock::now();
    int status = api.backend_graph_compute_async(backend, &sample.getGraph());
    api.backend_synchronize(backend);
    if (status != success)
      return makeError("the block failed when it was tried");
    return Seconds(Clock::now() - start);
  };
  sample.spoilRows();
  MOE_TRY(run());
  side.rows = sample.readRows();
  constexpr int mostRuns = 50;
  Clock::time_point end = Clock::now() + 200ms;
  for (int runs = 0; isTimed && runs < mostRuns && Clock::now() < end; ++runs) {
    Result<Seconds> time = run();
    MOE_TRY(time);
    side.time = std::min(side.time, *time);
  }
  return {};
}

static size_t countOutliers(const Batch &batch) {
  size_t outliers = 0;
  for (size_t row = 0; row < batch.stock.rows.size(); ++row) {
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < batch.stock.rows[row].size(); ++i) {
      double expected = batch.stock.rows[row][i];
      error += std::pow(batch.ours.rows[row][i] - expected, 2);
      size += expected * expected;
    }
    outliers += std::isfinite(size) &&
                !(error <= mostDifference * mostDifference * size);
  }
  return outliers;
}

static std::string judge(std::span<const Batch> batches, bool isTimed) {
  for (const Batch &batch : batches)
    if (size_t outliers = countOutliers(batch);
        outliers * rowsPerOutlier > batch.stock.rows.size())
      return makeError("moec disagrees with ggml in ", outliers, " of ",
                       batch.stock.rows.size(), " rows, in batches of ",
                       batch.tokens)
          .message;
  if (!isTimed)
    return std::string(passed) + "the results agree";
  std::ostringstream text;
  text << (std::ranges::any_of(batches, &Batch::isSlower) ? "moec is slower: "
                                                          : passed)
       << std::fixed << std::setprecision(2) << batches[0].getSpeedUp()
       << "x ggml's speed at 1 token, and " << batches[1].getSpeedUp()
       << "x at " << batches[1].tokens;
  return text.str();
}

/// llama.cpp has not yet said how many it will use.
static void setThreads(Backend *cpu, Device *device) {
  constexpr unsigned mostThreads = 8;
  if (void *set = api.backend_reg_get_proc_address(
          api.backend_dev_backend_reg(device), "ggml_backend_set_n_threads"))
    reinterpret_cast<void (*)(Backend *, int)>(set)(
        cpu, std::min(countUsableCores(), mostThreads));
}

static Result<std::string> compare(const Block &block, const Program &program) {
  Device *device = program.device;
  std::array<Batch, 2> batches = {
      {{1, shortCopies}, {countLongTokens(block, device), 1}}};
  for (Batch &batch : batches) {
    auto sample = Sample::make(block, program.pattern, device, batch.tokens,
                               batch.copies);
    MOE_TRY(sample);
    batch.sample = std::move(*sample);
  }
  // A back end of its own takes ggml's pools and CUDA graphs away with it.
  std::unique_ptr<Backend, void (*)(Backend *)> backend(
      api.backend_dev_init(device, nullptr), api.backend_free);
  Runner *runner = findRunner(backend.get());
  if (!runner)
    return makeError("there is no back end to try the block on");
  if (!isGpu(device))
    setThreads(backend.get(), device);
  Helpers::noteCpu(nullptr);

  // The speed of experts in host memory is that of a whole model's cache.
  bool isTimed = !weights::areOnHost(block.weights);
  // Other work on the machine may have slowed one side.
  for (int round = 0; round < 2; ++round) {
    for (Runner::Role role :
         {Runner::Role::TryingMoec, Runner::Role::TryingGgml}) {
      runner->setRole(role);
      for (Batch &batch : batches)
        MOE_TRY(measure(backend.get(), *batch.sample, isTimed,
                        role == Runner::Role::TryingMoec ? batch.ours
                                                         : batch.stock));
    }
    weights::forgetRestorations(block.weights);
    if (std::ranges::none_of(batches, &Batch::isSlower))
      break;
  }
  return judge(batches, isTimed);
}

Status tryProgram(const Block &block, const Program &program) {
  std::lock_guard lock(mutex);
  if (program.verdict)
    return *program.verdict;
  Result<std::string> verdict = compare(block, program);
  if (!verdict)
    return *(program.verdict = verdict.error());
  std::string path = findVerdictFile(block, program);
  // A cache that is read-only costs a trial at each start.
  (void)writeToCache(path, *verdict + '\n');
  return applyVerdict(program, *verdict, path);
}

} // namespace moe::ggml
