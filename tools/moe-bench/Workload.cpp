#include "Workload.h"

#include "FloatTypes.h"
#include "gpu/Graph.h"

#include <algorithm>
#include <chrono>

using namespace moe;
using namespace moe::bench;

/// The leading extent of the stacked weights.
static uint32_t countExperts(const schema::Program &program) {
  for (const schema::Weight *weight : *program.weights())
    if (weight->shape()->size() == 3)
      return weight->slice() ? weight->slice()->experts()
                             : weight->shape()->Get(0);
  return 1;
}

/// `sample` returns microseconds.
template <typename Sample>
static Result<double> median(Sample sample) {
  constexpr size_t minSamples = 3;
  constexpr size_t maxSamples = 51;
  constexpr double budgetMicroseconds = 100e3;
  MOE_TRY(sample());
  std::vector<double> times;
  double spent = 0;
  while (times.size() < minSamples ||
         (times.size() < maxSamples && spent < budgetMicroseconds)) {
    Result<double> time = sample();
    MOE_TRY(time);
    times.push_back(*time);
    spent += *time;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Result<void *> Workload::allocate(uint64_t bytes) {
  auto allocated = copies.device->allocate(bytes);
  MOE_TRY(allocated);
  return memory.emplace_back(std::move(*allocated)).get();
}

Result<void *> Workload::makeInput(const schema::Port &port, Inputs &source) {
  uint64_t bytes = evaluate(portBytes(port), tokens);
  uint64_t rows = portBytes(port).per_token() ? tokens : 1;
  uint64_t width = bytes / elementBytes(port.type()) / rows;
  Result<Bytes> values = port.type() == schema::ElementType::I32
                             ? toBytes<int32_t>(source.ids(rows, width))
                             : encodeFloats(typeName(port.type()),
                                            source.activations(rows, width));
  MOE_TRY(values);
  Result<void *> input = allocate(bytes);
  MOE_TRY(input);
  MOE_TRY(copies.device->write(*input, values->data(), bytes));
  return input;
}

Status Workload::prepare(Routing routing) {
  // Many calls hide the cost of starting a sample; long calls need no help.
  uint32_t calls = copies.device->isHost()
                       ? std::clamp(maxCalls / tokens, 1U, maxCalls)
                       : std::clamp(2048 / tokens, 4U, maxCalls);
  Inputs source(routing, countExperts(*copies.program));
  inputsOfCall.resize(calls);
  for (std::vector<const void *> &inputs : inputsOfCall)
    for (const schema::Port *port : *copies.program->inputs()) {
      Result<void *> input = makeInput(*port, source);
      MOE_TRY(input);
      inputs.push_back(*input);
    }
  for (const schema::Port *port : *copies.program->outputs()) {
    Result<void *> output = allocate(evaluate(portBytes(*port), tokens));
    MOE_TRY(output);
    outputs.push_back(*output);
  }
  return {};
}

Status Workload::enqueue(void *stream, uint32_t launches) {
  for (size_t call = 0; call < inputsOfCall.size(); ++call) {
    runtime::Layer &layer = *copies.layers[call % copies.layers.size()];
    moe_run_args args{.size = sizeof args,
                      .tokens = tokens,
                      .inputs = inputsOfCall[call].data(),
                      .input_count = inputsOfCall[call].size(),
                      .outputs = outputs.data(),
                      .output_count = outputs.size(),
                      .stream = stream};
    MOE_TRY(layer.check(args));
    MOE_TRY(layer.enqueue(args, launches));
  }
  return {};
}

Result<std::vector<float>> Workload::computeResult() {
  const schema::Port &port = *copies.program->outputs()->Get(0);
  Bytes bytes(evaluate(portBytes(port), tokens), 0xff);
  MOE_TRY(copies.device->write(outputs[0], bytes.data(), bytes.size()));
  MOE_TRY(enqueue(nullptr, UINT32_MAX));
  MOE_TRY(copies.device->read(bytes.data(), outputs[0], bytes.size()));
  return decodeFloats(typeName(port.type()), bytes);
}

Result<double> Workload::time(uint32_t launches) {
  Result<double> total;
  if (copies.kind == MOE_CPU || copies.kind == MOE_VULKAN) {
    total = median([&]() -> Result<double> {
      auto start = std::chrono::steady_clock::now();
      MOE_TRY(enqueue(nullptr, launches));
      MOE_TRY(copies.device->synchronize());
      return std::chrono::duration<double, std::micro>(
                 std::chrono::steady_clock::now() - start)
          .count();
    });
  } else {
    auto graph = gpu::Graph::capture(copies.kind, 0, [&](void *stream) {
      return enqueue(stream, launches);
    });
    MOE_TRY(graph);
    total = median([&] { return (*graph)->replay(); });
  }
  MOE_TRY(total);
  return *total / inputsOfCall.size();
}
