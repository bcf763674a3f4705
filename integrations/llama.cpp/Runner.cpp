#include "Runner.h"

#include "Weights.h"

namespace moe::ggml {

Runner::Runner(Backend *backend, int gpu, void *stream)
    : stock(*backend),
      engine{backend, stock.compute, stream, stream ? nullptr : &team},
      options{.size = sizeof(options),
              .gpu = gpu,
              .caller_workspace = 1,
              .parallel_for = Team::parallelFor,
              .parallel_for_data = &team,
              .device = stream ? MOE_CUDA : MOE_CPU},
      report(api.backend_dev_name(stock.device)) {
  weights::addReader(backend);
}

Runner::~Runner() {
  weights::removeReader(engine.backend);
  api.backend_synchronize(engine.backend);
}

Status Runner::reserve(uint64_t bytes) {
  if (bytes <= workspace.size())
    return {};
  Result<Memory> larger = Memory::allocate(stock.device, bytes);
  MOE_TRY(larger);
  api.backend_synchronize(engine.backend);
  plans.clear();
  workspace = std::move(*larger);
  return {};
}

static bool mayNeedCopy(const Tensor *input, const Block &) {
  return !api.traits.hasLifetimes || !api.is_contiguous(input);
}

Result<const Program *> Runner::prepare(const Block &block, bool isAllocated) {
  if (!block.obstacle.empty())
    return makeError(block.obstacle);
  MOE_TRY(weights::check(block, stock.device));
  Result<const Program *> program = getProgram(block, stock.device, options);
  MOE_TRY(program);
  if (ContextHandle &context = contexts[*program]; !context)
    MOE_TRY(toStatus(
        moe_context_create((*program)->artifact, &options, context.out())));
  Result<uint64_t> bytes = getWorkspaceBytes(
      block, **program, isAllocated ? needsCopy : mayNeedCopy);
  MOE_TRY(bytes);
  MOE_TRY(reserve(*bytes));
  return program;
}

void Runner::optimize(Graph &graph, Lifetimes *lifetimes) {
  plans.clear();
  // ggml's own pass would move a shared expert's nodes into the blocks.
  int next = 0;
  auto optimizeUpTo = [&](int end) {
    Graph slice = graph;
    slice.nodes += next;
    slice.nodeCount = end - next;
    if (stock.optimize && slice.nodeCount != 0)
      stock.optimize(engine.backend, &slice, lifetimes);
  };
  for (const Block &block : findBlocks(graph)) {
    if (!prepare(block, false))
      continue;
    optimizeUpTo(block.first);
    next = block.last + 1;
    if (api.traits.hasLifetimes)
      for (Tensor *input : block.inputs)
        lifetimes->keepAlive(lifetimes->data, input, block.output());
  }
  optimizeUpTo(graph.nodeCount);
}

void Runner::runOnTeam(std::function<void()> lead) {
  Team::Job job{&team, std::move(lead)};
  Nodes nodes(1);
  Tensor *node = nodes.custom(Team::work, &job);
  Graph graph{.nodeCount = 1, .nodes = &node};
  stock.compute(engine.backend, &graph);
}

Status Runner::take(const Block &block, const Program &program, Plan &plan) {
  moe_context *context = contexts[&program];
  Result<std::vector<const void *>> addresses =
      makeError("ggml did not lend its threads");
  auto pack = [&] {
    addresses = weights::pack(block, program, stock.device, context);
  };
  if (engine.team && !weights::isPacked(block))
    runOnTeam(pack);
  else
    pack();
  MOE_TRY(addresses);
  return plan.replace(block, program, context, *addresses, workspace);
}

Result<std::unique_ptr<Plan>> Runner::makePlan(const Graph &graph) {
  std::vector<Block> blocks = findBlocks(graph);
  // The last layer has no tokens in a batch that wants no logits.
  std::erase_if(blocks, [](const Block &block) { return block.tokens == 0; });
  // The workspace has its final address only after all of these.
  std::vector<Result<const Program *>> programs;
  size_t inputCount = 0;
  for (const Block &block : blocks) {
    programs.push_back(prepare(block, true));
    inputCount += block.inputs.size();
  }

  auto plan = std::make_unique<Plan>(engine, graph, inputCount);
  for (size_t i = 0; i < blocks.size(); ++i) {
    Status taken = programs[i] ? take(blocks[i], **programs[i], *plan)
                               : programs[i].error();
    report.add(blocks[i].layer, taken ? "" : taken.error().message);
  }
  if (blocks.size() > 1)
    report.flush();
  MOE_TRY(plan->finish());
  return plan;
}

Result<int> Runner::run(const Graph &graph) {
  // A graph with no id is a part that a callback wants to see the end of.
  plans.erase(0);
  if (plans.contains(graph.id))
    report.flush();
  // Planning may repack a weight, which outdates all plans, this one included.
  while (true) {
    {
      weights::Use use;
      if (std::exchange(epoch, weights::getEpoch()) != weights::getEpoch())
        plans.clear();
      if (auto plan = plans.find(graph.id); plan != plans.end())
        return plan->second->run();
    }
    Result<std::unique_ptr<Plan>> plan = makePlan(graph);
    MOE_TRY(plan);
    plans[graph.id] = std::move(*plan);
  }
}

int Runner::compute(Graph &graph) {
  Result<int> status = run(graph);
  if (status)
    return *status;
  log("error: " + status.error().message);
  return failure;
}

} // namespace moe::ggml
