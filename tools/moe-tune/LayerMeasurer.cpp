#include "LayerMeasurer.h"

#include "Workload.h"
#include "moe/Driver/ArtifactWriter.h"
#include "moe/Import/Import.h"
#include "moe/Support/Progress.h"
#include "moe/Tuning/Table.h"

#include "llvm/Support/ThreadPool.h"

namespace moe::tuning {

Result<std::vector<uint8_t>>
LayerMeasurer::compile(const Schedule &schedule) const {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = loadModule(context, model, {.layer = layer});
  MOE_TRY(module);
  // Warnings of slow code are dropped, since the timing judges that.
  Error error;
  mlir::ScopedDiagnosticHandler handler(
      &context, [&](mlir::Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
          error.message = diagnostic.str();
      });
  CompileOptions scheduled = options;
  scheduled.schedules.matvecTokens = schedule.matvecTokens;
  scheduled.schedules.matvecWarps = schedule.matvecWarps;
  scheduled.schedules.tileHeight = schedule.tileHeight;
  ArtifactWriter writer(**module);
  if (failed(moe::compile(**module, Stage::Emitted, scheduled)) ||
      failed(writer.add(**module)))
    return error;
  auto file = writer.seal();
  if (failed(file))
    return error;
  return std::move(*file);
}

Result<std::vector<Schedule>>
LayerMeasurer::prepare(const std::vector<Schedule> &schedules) {
  showProgress("Compiling candidates: " + std::to_string(schedules.size()));
  std::vector<Result<std::vector<uint8_t>>> files(schedules.size());
  llvm::DefaultThreadPool pool;
  for (size_t i = 0; i < schedules.size(); ++i)
    pool.async([&, i] { files[i] = compile(schedules[i]); });
  pool.wait();
  showProgress("");

  std::vector<Schedule> distinct;
  for (auto [schedule, file] : llvm::zip(schedules, files)) {
    if (!file && schedule == Schedule{})
      return file.error();
    if (!file) {
      llvm::errs() << "moe-tune: warning: " << toString(schedule)
                   << " does not compile: " << file.error().message << '\n';
    } else if (std::ranges::find(compiled, *file, &Compiled::file) ==
               compiled.end()) {
      compiled.push_back({schedule, std::move(*file)});
      distinct.push_back(schedule);
    }
  }
  return distinct;
}

static Result<Sample> takeSample(const bench::LayerCopies &copies,
                                 uint32_t tokens) {
  bench::Workload workload(copies, tokens);
  MOE_TRY(workload.prepare(bench::Routing::Uniform));
  Result<std::vector<float>> result = workload.computeResult();
  MOE_TRY(result);
  Result<double> time = workload.time(UINT32_MAX);
  MOE_TRY(time);
  return Sample{*time, std::move(*result)};
}

Result<std::vector<Sample>>
LayerMeasurer::measure(const Schedule &schedule,
                       const std::vector<uint32_t> &tokens) {
  showProgress("Timing " + toString(schedule));
  Result<Artifact> artifact = Artifact::open(
      std::ranges::find(compiled, schedule, &Compiled::schedule)->file);
  MOE_TRY(artifact);
  auto context = runtime::Context::create(
      std::make_shared<const Artifact>(std::move(*artifact)),
      {.size = sizeof(moe_context_options),
       .max_tokens = std::ranges::max(tokens)});
  MOE_TRY(context);
  auto copies = bench::LayerCopies::bind(
      *context, *(*context)->executable->layers()->Get(0), model);
  MOE_TRY(copies);

  std::vector<Sample> samples;
  for (uint32_t count : tokens) {
    Result<Sample> sample = takeSample(*copies, count);
    if (!sample)
      return makeError("cannot time ", toString(schedule), " at ", count,
                       " tokens: ", sample.error().message);
    samples.push_back(std::move(*sample));
  }
  return samples;
}

} // namespace moe::tuning
