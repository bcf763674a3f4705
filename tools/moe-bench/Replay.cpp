#include "Replay.h"

#include "CacheModel.h"
#include "FloatTypes.h"
#include "Inputs.h"
#include "LayerCopies.h"
#include "moe/Runtime/GpuTarget.h"

#include <chrono>
#include <iomanip>
#include <iostream>

using namespace moe;
using namespace moe::bench;
using namespace moe::runtime;
using Json = nlohmann::ordered_json;

/// Each token's ids start where an input may.
static uint64_t idsStride(const schema::Port &port) {
  return (portBytes(port).per_token() + 15) / 16 * 16;
}

namespace {

/// One of the trace's layers, with all of its inputs on the device.
class TraceLayer {
public:
  TraceLayer(const std::shared_ptr<Context> &context, uint32_t index)
      : context(context), index(index),
        program(Trace::programOf(*context->executable, index)) {}

  Status prepare(const Trace &trace, const HostWeights &weights) {
    auto bound = Layer::bind(
        context, Trace::entryOf(*context->executable, index), weights);
    MOE_TRY(bound);
    layer = std::move(*bound);
    Inputs source(Routing::Uniform, 1);
    for (const schema::Port *port : *program.inputs()) {
      uint64_t width =
          evaluate(portBytes(*port), 1) / elementBytes(port->type());
      Result<Bytes> values = port->type() == schema::ElementType::I32
                                 ? listIds(trace, idsStride(*port) / 4)
                                 : encodeFloats(typeName(port->type()),
                                                source.activations(1, width));
      MOE_TRY(values);
      MOE_TRY(allocate(values->size()));
      MOE_TRY(context->device->write(memory.back().get(), values->data(),
                                     values->size()));
    }
    return allocate(evaluate(portBytes(*program.outputs()->Get(0)), 1));
  }

  /// Step 0 has no experts, and the trace's tokens follow.
  Status enqueue(uint32_t step) {
    inputs.clear();
    for (const schema::Port *port : *program.inputs())
      inputs.push_back(memory[inputs.size()].get() +
                       (port->type() == schema::ElementType::I32
                            ? step * idsStride(*port)
                            : 0));
    void *output = memory.back().get();
    return layer->enqueue({.size = sizeof(moe_run_args),
                           .tokens = 1,
                           .inputs = inputs.data(),
                           .input_count = inputs.size(),
                           .outputs = &output,
                           .output_count = 1});
  }

private:
  Bytes listIds(const Trace &trace, uint64_t stride) const {
    std::vector<int32_t> ids((trace.tokens + 1) * stride, -1);
    for (uint32_t token = 0; token < trace.tokens; ++token)
      std::ranges::copy(trace.at(token, index), &ids[(token + 1) * stride]);
    return toBytes<int32_t>(ids);
  }

  Status allocate(uint64_t bytes) {
    auto allocated = context->device->allocate(bytes);
    MOE_TRY(allocated);
    memory.push_back(std::move(*allocated));
    return {};
  }

  std::shared_ptr<Context> context;
  uint32_t index;
  const schema::Program &program;
  std::unique_ptr<Layer> layer;
  /// The inputs, then the first output.
  std::vector<Device::Memory> memory;
  std::vector<const void *> inputs;
};

} // namespace

/// Gives the microseconds.
static Result<double> replayOnGpu(const std::shared_ptr<Context> &context,
                                  const Trace &trace,
                                  const std::string &modelPath) {
  const schema::Executable &executable = *context->executable;
  std::map<uint32_t, HostWeights> weights;
  std::vector<TraceLayer> layers;
  for (uint32_t i = 0; i < trace.layers; ++i) {
    // A GPU keeps no host memory in its caches, so random weights can be
    // shared.
    const schema::Layer &entry = Trace::entryOf(executable, i);
    auto [own, isNew] = weights.try_emplace(modelPath.empty() ? entry.program()
                                                              : entry.index());
    auto loaded = isNew ? loadWeights(*context, entry, modelPath) : own->second;
    MOE_TRY(loaded);
    own->second = *loaded;
    MOE_TRY(layers.emplace_back(context, i).prepare(trace, *loaded));
  }
  auto runSteps = [&](uint32_t first, uint32_t last) -> Status {
    for (uint32_t step = first; step <= last; ++step)
      for (TraceLayer &layer : layers)
        MOE_TRY(layer.enqueue(step));
    return context->device->synchronize();
  };
  // A driver may load each kernel at its first launch.
  MOE_TRY(runSteps(0, 0));
  auto start = std::chrono::steady_clock::now();
  MOE_TRY(runSteps(1, trace.tokens));
  return std::chrono::duration<double, std::micro>(
             std::chrono::steady_clock::now() - start)
      .count();
}

static Status checkRunnable(const schema::Executable &executable,
                            const moe_context_options &options,
                            const Trace &trace) {
  if (deviceKindOf(executable) == MOE_CPU)
    return makeError("the CPU has no cache of experts");
  MOE_TRY(detectGpuTarget(options.gpu, deviceKindOf(executable)));
  for (const schema::Program *program : *executable.programs()) {
    const auto &inputs = *program->inputs();
    auto ids = std::find_if(inputs.begin(), inputs.end(), [](const auto *port) {
      return port->name()->string_view() == "ids";
    });
    if (ids == inputs.end() || program->outputs()->size() == 0)
      return makeError(
          "the artifact routes by itself; compile with --routing external");
    for (const schema::Port *port : inputs)
      if (port->type() == schema::ElementType::I32 &&
          portBytes(*port).per_token() < 4 * uint64_t(trace.slots))
        return makeError("the trace has more experts for each token than the "
                         "artifact takes");
  }
  return {};
}

/// The first that can run; else the first for a GPU; else the first.
static const schema::Executable &choose(const Artifact &artifact,
                                        const moe_context_options &options,
                                        const Trace &trace) {
  Executables all = allExecutables(artifact);
  return **std::ranges::max_element(all, {}, [&](const auto *executable) {
    moe_device kind = deviceKindOf(*executable);
    return std::tuple(kind == options.device,
                      bool(checkRunnable(*executable, options, trace)),
                      kind != MOE_CPU);
  });
}

Result<Json> bench::replayTrace(const std::shared_ptr<const Artifact> &artifact,
                                moe_context_options options,
                                const std::string &tracePath,
                                const std::string &modelPath) {
  Result<Trace> trace =
      Trace::read(tracePath, *(*artifact)->executables()->Get(0));
  MOE_TRY(trace);
  options.max_tokens = 1;
  options.expert_cache_layers = trace->layers;
  MOE_TRY(checkOptions(options, **artifact));

  const schema::Executable *executable = &choose(*artifact, options, *trace);
  Json report = {
      {"device", nullptr}, {"target", nullptr}, {"microseconds", nullptr}};
  Result<moe_expert_cache_info> counts;
  Status runs = options.device == MOE_CPU
                    ? makeError("the CPU has no cache of experts")
                    : checkRunnable(*executable, options, *trace);
  if (runs) {
    auto context = Context::create(artifact, options);
    MOE_TRY(context);
    executable = (*context)->executable;
    // The GPU may suit none of the artifact's code but the CPU's.
    runs = checkRunnable(*executable, options, *trace);
    if (runs) {
      Result<double> time = replayOnGpu(*context, *trace, modelPath);
      MOE_TRY(time);
      report["device"] = (*context)->device->name();
      report["microseconds"] = *time;
      counts = (*context)->expertCache->describe();
      MOE_TRY(counts);
    }
  }
  if (!runs) {
    report["not_timed"] = runs.error().message;
    counts = modelCache(*executable, CacheShape({&executable, 1}, options, 1),
                        *trace);
  }
  report["target"] = executable->target()->str();
  report.update({{"tokens", trace->tokens},
                 {"layers", trace->layers},
                 {"kept_experts", counts->kept_experts},
                 {"cache_bytes", counts->bytes},
                 {"uses", counts->uses},
                 {"hits", counts->hits},
                 {"hit_rate", findHitRate(*counts)},
                 {"bytes_moved", counts->bytes_moved},
                 {"computed_on_cpu", counts->computed_on_cpu}});
  return report;
}

void bench::printReplay(const Json &report) {
  std::cout << report["tokens"] << " tokens through " << report["layers"]
            << " layers, with " << report["kept_experts"]
            << " experts cached in " << report["cache_bytes"] << " bytes\n"
            << std::fixed << std::setprecision(4) << "hit_rate     "
            << report["hit_rate"].get<double>() << " (" << report["hits"]
            << " of " << report["uses"] << ")\nbytes moved  "
            << report["bytes_moved"] << "\non the CPU   "
            << report["computed_on_cpu"] << " misses\ntime         ";
  if (report.contains("not_timed"))
    std::cout << "not measured: " << report["not_timed"].get<std::string>();
  else
    std::cout << std::setprecision(1)
              << report["microseconds"].get<double>() /
                     report["tokens"].get<double>()
              << " microseconds a token on "
              << report["device"].get<std::string>();
  std::cout << '\n';
}
