#include "Plan.h"

#include "Cache.h"
#include "Vulkan/Interposed.h"
#include "Weights.h"
#include "core/Device.h"

#include <algorithm>

namespace moe::ggml {

static uint64_t getDenseBytes(const Tensor *tensor) {
  uint64_t bytes = api.type_size(tensor->type);
  for (int64_t extent : tensor->extents)
    bytes *= extent;
  return bytes;
}

/// Whether the kernels cannot read `input` where it is. ggml's allocator may
/// have given its memory to the output, which it takes to be written later.
static bool needsCopy(const Tensor *input, const Block &block) {
  auto begin = reinterpret_cast<uintptr_t>(addressOf(input));
  auto output = reinterpret_cast<uintptr_t>(addressOf(block.output()));
  return !api.is_contiguous(input) || begin % 16 != 0 ||
         (begin < output + api.nbytes(block.output()) &&
          output < begin + api.nbytes(input));
}

static Result<uint64_t> getRuntimeBytes(const Block &block,
                                        const Program &program) {
  uint64_t bytes = 0;
  MOE_TRY(toStatus(moe_artifact_workspace_bytes(
      program.entry.artifact, std::min<int64_t>(block.tokens, artifactTokens),
      &bytes)));
  return runtime::alignUp(std::max<uint64_t>(bytes, 1));
}

Result<uint64_t> getWorkspaceBytes(const Block &block, const Program &program) {
  Result<uint64_t> bytes = getRuntimeBytes(block, program);
  MOE_TRY(bytes);
  for (const Tensor *input : block.inputs)
    if (needsCopy(input, block))
      *bytes += runtime::alignUp(getDenseBytes(input));
  return bytes;
}

/// Each block has an input, so this is room for its copies and its call.
Plan::Plan(const Engine &engine, const Graph &graph, size_t inputCount)
    : engine(engine), graph(graph), ownNodes(2 * inputCount + 1) {}

void Plan::keepUpTo(int end) {
  for (Tensor *node : std::span(graph.nodes + nextNode, graph.nodes + end)) {
    if (!StreamedProduct::isNeeded(node)) {
      segments.back().nodes.push_back(node);
      continue;
    }
    stagingBytes =
        std::max(stagingBytes, StreamedProduct::getStagingBytes(node));
    segments.back().product.emplace(node);
    segments.emplace_back();
  }
}

Status Plan::replace(const Block &block, const Program &program,
                     std::shared_ptr<BoundLayer> layer, uint32_t longestRun,
                     std::byte *workspace) {
  Result<uint64_t> runtimeBytes = getRuntimeBytes(block, program);
  MOE_TRY(runtimeBytes);
  Call &call = calls.emplace_back();
  call.layer = std::move(layer);
  call.longestRun = longestRun;
  keepUpTo(block.first);
  nextNode = block.last + 1;

  std::byte *spare = workspace + *runtimeBytes;
  for (Tensor *input : block.inputs) {
    if (needsCopy(input, block)) {
      input = api.cont(ownNodes.get(), input);
      input->flags |= Tensor::Compute;
      placeAt(input, spare, block.output()->buffer);
      spare += runtime::alignUp(getDenseBytes(input));
      segments.back().nodes.push_back(input);
    }
    call.inputs.push_back(addressOf(input));
    call.inputRowBytes.push_back(getDenseBytes(input) / block.tokens);
  }
  call.partInputs.resize(call.inputs.size());
  call.output = addressOf(block.output());
  call.outputRowBytes = api.nbytes(block.output()) / block.tokens;
  call.args = {.size = sizeof(moe_run_args),
               .tokens = static_cast<uint32_t>(block.tokens),
               .inputs = call.partInputs.data(),
               .input_count = call.partInputs.size(),
               .output_count = 1,
               .stream = engine.stream,
               .workspace = workspace,
               .workspace_bytes = *runtimeBytes};

  if (engine.team) {
    call.job.help = [team = engine.team] { return team->takeTask(); };
    call.job.lead = [&call] { call.status = call.run(); };
    segments.back().nodes.push_back(ownNodes.custom(Team::work, &call.job));
  } else if (engine.vulkan) {
    segments.back().nodes.push_back(engine.vulkan->makeMarker(ownNodes));
  } else {
    segments.back().call = &call;
    segments.emplace_back();
  }
  return {};
}

Status Plan::finish() {
  keepUpTo(graph.nodeCount);
  // ggml-cuda keeps a CUDA graph for each first node, and replays it unchecked
  // while the id stays. Its own ids count up from 1. A marker has to be seen
  // each time.
  static std::atomic<uint64_t> nextId = uint64_t{1} << 63;
  graph.id = graph.id && !engine.vulkan ? nextId++ : 0;
  for (const Segment &segment : segments)
    MOE_TRY(weights::restore(segment.nodes));
  return {};
}

Status Plan::Call::run() {
  for (uint32_t first = 0; first < args.tokens; first += longestRun) {
    for (size_t i = 0; i < inputs.size(); ++i)
      partInputs[i] = inputs[i] + first * inputRowBytes[i];
    void *rows = output + first * outputRowBytes;
    moe_run_args part = args;
    part.tokens = std::min(args.tokens - first, longestRun);
    part.outputs = &rows;
    MOE_TRY(toStatus(moe_layer_run(layer->handle, &part)));
  }
  return {};
}

int Plan::compute(std::span<Tensor *> nodes, uint64_t id) {
  Graph part = graph;
  part.nodes = nodes.data();
  part.nodeCount = nodes.size();
  part.id = id;
  return nodes.empty() ? success : engine.stock.compute(engine.backend, &part);
}

Result<int> Plan::run() {
  if (!engine.vulkan)
    return runSegments();
  auto next = calls.begin();
  interposed::AtMarkers markers([&](void *commands) {
    if (next == calls.end())
      return;
    next->args.stream = commands;
    next->status = next->run();
    ++next;
  });
  Result<int> status = runSegments();
  if (status && *status == success && markers.count != calls.size())
    return makeError("ggml has recorded ", markers.count, " of ", calls.size(),
                     " blocks; set MOE_DISABLE=1");
  return status;
}

Result<int> Plan::runSegments() {
  for (Segment &segment : segments) {
    int status = compute(segment.nodes, graph.id);
    if (status == success && segment.product) {
      Tensor *product = segment.product->stage(engine.backend, engine.stock,
                                               engine.staging.data());
      status = compute({&product, 1}, /*id=*/0);
    }
    if (status != success)
      return status;
    if (segment.call)
      MOE_TRY(segment.call->run());
  }
  for (const Call &call : calls)
    MOE_TRY(call.status);
  return success;
}

} // namespace moe::ggml
