#include "Runner.h"

#include "Buffers.h"
#include "Cache.h"
#include "Scratch.h"
#include "Trial.h"
#include "Types.h"
#include "Weights.h"

#include <algorithm>
#include <ranges>

namespace moe::ggml {

/// More than the pieces of any one graph. Under -sm tensor ggml numbers new
/// graphs without calling `optimize`, so nothing else would drop old plans.
constexpr size_t maxPlans = 1024;

/// The other nodes of each block, by its output.
using HiddenNodes = std::map<const Tensor *, std::vector<Tensor *>>;

Runner::Runner(Backend *backend, const Access &access)
    : stock(*backend), engine{backend,
                              stock,
                              access.stream,
                              access.vulkan,
                              access.kind == MOE_CPU ? &team : nullptr,
                              staging},
      options{.size = sizeof(options),
              .gpu = access.gpu,
              .caller_workspace = 1,
              .parallel_for = Team::parallelFor,
              .parallel_for_data = &team,
              .device = access.kind,
              .expert_cache_tokens = 1,
              .gpu_only = 1,
              .vulkan = access.vulkan ? &access.vulkan->handles : nullptr},
      report(api.backend_dev_name(stock.device)) {
  addReader(backend);
  if (access.stream)
    offloader = Offloader::share(stock.device, options);
}

Runner::~Runner() {
  removeReader(engine.backend);
  api.backend_synchronize(engine.backend);
  if (offloader)
    offloader->leave(engine.backend);
}

Result<std::shared_ptr<const Program>> Runner::prepare(const Block &block) {
  if (!block.obstacle.empty())
    return makeError(block.obstacle);
  MOE_TRY(weights::check(block.weights, stock.device));
  bool offloads = isGpu(stock.device)
                      ? weights::areOnHost(block.weights)
                      : !weights::findReasonNotToPack(block.weights).empty();
  auto program = getProgram(block, stock.device, offloads, options);
  MOE_TRY(program);
  // Holding a program that has failed keeps it from being compiled again.
  contexts.try_emplace(*program);
  MOE_TRY((*program)->status);
  if (role == Role::Serving)
    MOE_TRY(recallVerdict(block, **program).value_or(Status()));
  MOE_TRY(getContext(*program));
  return program;
}

Result<moe_context *>
Runner::getContext(const std::shared_ptr<const Program> &program) {
  if (offloader && program->offloads)
    return offloader->getContext(program);
  ContextHandle &context = contexts[program];
  if (!context)
    MOE_TRY(toStatus(
        moe_context_create(program->entry.artifact, &options, context.out())));
  return static_cast<moe_context *>(context);
}

/// Repacks the weights, or pins them, if need be.
Result<std::shared_ptr<BoundLayer>>
Runner::bind(const Block &block,
             const std::shared_ptr<const Program> &program) {
  Result<moe_context *> context = getContext(program);
  MOE_TRY(context);
  auto addresses = weights::pack(block.weights, program, *context);
  MOE_TRY(addresses);
  if (weights::areOnHost(block.weights)) {
    auto layer = offloader->bind(block, *context, *addresses);
    MOE_TRY(layer);
    return hostLayers[block.experts] = *layer;
  }
  auto layer = std::make_shared<BoundLayer>();
  MOE_TRY(toStatus(moe_layer_bind_packed(
      *context, 0, addresses->data(), addresses->size(), layer->handle.out())));
  taken[block.experts] = {program, block.weights};
  return layer;
}

/// Binding comes first, since it may find that another program is needed.
Result<std::shared_ptr<BoundLayer>>
Runner::bindOnceTried(const Block &block,
                      const std::shared_ptr<const Program> &program) {
  if (role == Role::Serving) {
    std::optional<Status> verdict = recallVerdict(block, *program);
    if (!verdict) {
      MOE_TRY(bind(block, program));
      verdict = tryProgram(block, *program);
    }
    MOE_TRY(*verdict);
  }
  return bind(block, program);
}

void Runner::setRole(Role wanted) {
  role = wanted;
  plans.clear();
}

/// A block with stand-ins will not come here again, so it is reported now.
void Runner::leave(const Block &block, const Graph &graph,
                   const Error &reason) {
  std::vector<StandIn *> standIns =
      findStandIns({graph.nodes + block.first, graph.nodes + block.last + 1});
  if (standIns.empty())
    return;
  offloader->refuse(standIns, reason.message);
  report.add(block.layer, {false, reason.message});
}

/// Repacks the block's weights for moec or for ggml, and tells if for moec.
/// `makePlan` meets any failure again, and reports it.
bool Runner::settle(const Block &block, const Graph &graph) {
  // --fit measures a model without weights, and must get the same lifetimes.
  if (!block.experts->data)
    return block.obstacle.empty() && hasKnownType(block.experts);
  // Repacking may find a reason against itself, which leads to another program.
  Result<std::shared_ptr<BoundLayer>> layer;
  for (int attempt = 0; attempt < 2; ++attempt) {
    auto program = prepare(block);
    layer = program ? bindOnceTried(block, *program) : program.error();
    if (layer)
      break;
  }
  reordered.erase(block.experts);
  if (layer)
    return true;
  if (engine.vulkan)
    reordered[block.experts] = layer.error();
  // One token tells nothing, as its shapes cannot be compiled.
  if (block.tokens > 1) {
    leave(block, graph, layer.error());
    (void)weights::restore(
        {graph.nodes + block.first, graph.nodes + block.last + 1});
  }
  return false;
}

/// With GGML_CUDA_GRAPH_OPT, ggml-cuda interleaves the branches of one token's
/// attention, and runs them at once. It does not check that none overwrites
/// what another still reads, which depends on how all else is allocated. So no
/// value gives up its memory before the end of the next block.
static void keepApart(std::span<Tensor *const> nodes,
                      const HiddenNodes &hiddenBefore, Lifetimes &lifetimes) {
  Tensor *until = nodes.back();
  for (size_t i = nodes.size() - 1; i-- > 0;) {
    lifetimes.keepAlive(lifetimes.data, nodes[i], until);
    if (hiddenBefore.contains(nodes[i]))
      until = nodes[i];
  }
}

void Runner::optimize(Graph &graph, Lifetimes *lifetimes) {
  plans.clear();
  staging = {};
  bool hasLifetimes = api.traits.hasLifetimes && lifetimes;
  // ggml's own pass would move a shared expert's nodes into the blocks, so it
  // sees only their outputs. It gets one graph, since each call makes ggml-cuda
  // forget the streams that it has chosen.
  std::vector<Tensor *> visible;
  HiddenNodes hiddenBefore;
  // ggml-vulkan moves a node up to its sources, so an output shows it the
  // inputs.
  std::map<Tensor *, decltype(Tensor::sources)> sourcesOf;
  bool isOneToken = true;
  Tensor **next = graph.nodes;
  for (const Block &block : findBlocks(graph, /*isObserved=*/false)) {
    isOneToken &= block.tokens == 1;
    if (!settle(block, graph))
      continue;
    visible.insert(visible.end(), next, graph.nodes + block.first);
    next = graph.nodes + block.last;
    hiddenBefore[*next].assign(graph.nodes + block.first, next);
    if (engine.vulkan)
      std::ranges::copy(block.inputs |
                            std::views::take(Tensor().sources.size()),
                        sourcesOf[*next].begin());
    if (hasLifetimes)
      for (Tensor *input : block.inputs)
        lifetimes->keepAlive(lifetimes->data, input, block.output());
  }
  if (!stock.optimize)
    return;
  visible.insert(visible.end(), next, graph.nodes + graph.nodeCount);

  Graph rest = graph;
  rest.nodes = visible.data();
  rest.nodeCount = visible.size();
  std::vector<Tensor *> inOrder = visible;
  auto swapSources = [&] {
    for (auto &[output, sources] : sourcesOf)
      std::swap(output->sources, sources);
  };
  swapSources();
  stock.optimize(engine.backend, &rest, lifetimes);
  swapSources();
  if (engine.stream && hasLifetimes && isOneToken && !hiddenBefore.empty() &&
      visible != inOrder)
    keepApart(visible, hiddenBefore, *lifetimes);
  next = graph.nodes;
  for (Tensor *node : visible) {
    if (auto hidden = hiddenBefore.find(node); hidden != hiddenBefore.end())
      next = std::ranges::copy(hidden->second, next).out;
    *next++ = node;
  }
}

Status Runner::reserve(const Block &block, const Program &program) {
  Result<uint64_t> bytes = getWorkspaceBytes(block, program);
  MOE_TRY(bytes);
  if (*bytes <= workspace.size() || *bytes <= findScratch(block).size())
    return {};
  Result<Memory> larger = Memory::allocate(stock.device, *bytes);
  MOE_TRY(larger);
  api.backend_synchronize(engine.backend);
  plans.clear();
  workspace = std::move(*larger);
  return {};
}

Status Runner::take(const Block &block,
                    const std::shared_ptr<const Program> &program, Plan &plan) {
  auto layer = bindOnceTried(block, program);
  MOE_TRY(layer);
  Result<uint64_t> bytes = getWorkspaceBytes(block, *program);
  MOE_TRY(bytes);
  return plan.replace(block, *program, *layer,
                      weights::areOnHost(block.weights)
                          ? offloader->getLongestRun()
                          : artifactTokens,
                      *bytes <= workspace.size() ? workspace.data()
                                                 : findScratch(block).data());
}

Result<std::unique_ptr<Plan>> Runner::makePlan(const Graph &graph) {
  for (StandIn *standIn :
       findStandIns({graph.nodes, size_t(graph.nodeCount)})) {
    std::lock_guard lock(getBuffersMutex());
    standIn->refresh();
  }
  // The scheduler cuts a graph, which loses its id, where a callback wants a
  // node.
  std::vector<Block> blocks = findBlocks(graph, /*isObserved=*/graph.id == 0);
  // The last layer has no tokens in a batch that wants no logits.
  std::erase_if(blocks, [&](const Block &block) {
    return block.tokens == 0 || role == Role::TryingGgml;
  });
  // The workspace has its final address only after all of these.
  std::vector<Result<std::shared_ptr<const Program>>> programs;
  size_t inputCount = 0;
  for (const Block &block : blocks) {
    auto left = reordered.find(block.experts);
    auto &program = programs.emplace_back(
        left == reordered.end() ? prepare(block) : left->second);
    if (Status room = program ? reserve(block, **program) : Status(); !room)
      program = room.error();
    inputCount += block.inputs.size();
  }

  auto plan = std::make_unique<Plan>(engine, graph, inputCount);
  for (size_t i = 0; i < blocks.size(); ++i) {
    Status status = programs[i] ? take(blocks[i], *programs[i], *plan)
                                : programs[i].error();
    if (role != Role::Serving) {
      MOE_TRY(status);
      continue;
    }
    if (!status)
      leave(blocks[i], graph, status.error());
    // Later graphs of this block will not come here.
    if (blocks[i].isWarmUp && hasStandIn(blocks[i].experts))
      continue;
    if (auto found = taken.find(blocks[i].experts);
        blocks[i].isWarmUp && found != taken.end())
      interrupted.push_back(found->second);
    else if (!status)
      report.add(blocks[i].layer, {false, status.error().message});
    else
      report.add(blocks[i].layer,
                 {true, weights::findReasonNotToPack(blocks[i].weights)});
  }
  if (blocks.size() > 1)
    report.flush();
  MOE_TRY(plan->finish());
  if (uint64_t bytes = plan->getStagingBytes(); bytes > staging.size()) {
    api.backend_synchronize(engine.backend);
    plans.clear();
    staging = {};
    weights::makeRoom(stock.device, bytes);
    Result<Memory> larger = Memory::allocate(stock.device, bytes);
    MOE_TRY(larger);
    staging = std::move(*larger);
  }
  return plan;
}

Result<int> Runner::run(const Graph &graph) {
  // A graph with no id is a part that a callback wants to see the end of.
  plans.erase(0);
  if (plans.contains(graph.id))
    report.flush();
  // Planning may repack a weight, which outdates all plans, this one included.
  while (true) {
    if (!hostLayers.empty())
      MOE_TRY(offloader->takeFreeMemory(role == Role::Serving));
    {
      auto use = useWeights();
      if (std::exchange(epoch, getEpoch()) != getEpoch())
        plans.clear();
      if (auto plan = plans.find(graph.id); plan != plans.end()) {
        auto enqueue = [&] { return plan->second->run(); };
        return hostLayers.empty()
                   ? enqueue()
                   : offloader->run(engine.backend, engine.stream, enqueue);
      }
    }
    Result<std::unique_ptr<Plan>> plan = makePlan(graph);
    MOE_TRY(plan);
    if (plans.size() >= maxPlans)
      plans.erase(plans.begin());
    plans[graph.id] = std::move(*plan);
  }
}

int Runner::compute(Graph &graph) {
  Result<int> status = run(graph);
  // The first request is not to pay for the warm-up.
  for (const Taken &block : std::exchange(interrupted, {}))
    if (weights::check(block.weights, stock.device))
      (void)weights::pack(block.weights, block.program,
                          contexts[block.program]);
  if (status)
    return *status;
  log("error: " + status.error().message);
  return failure;
}

} // namespace moe::ggml
