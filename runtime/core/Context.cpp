#include "core/Context.h"

#include "moe/Support/MappedFile.h"

#include <algorithm>

using namespace moe;
using namespace moe::runtime;

Result<std::shared_ptr<const Artifact>>
runtime::openArtifact(const std::string &path) {
  auto file = MappedFile::open(path);
  MOE_TRY(file);
  Result<Artifact> artifact = Artifact::open(file->bytes());
  if (!artifact)
    return makeError(path, ": ", artifact.error().message);
  return std::make_shared<const Artifact>(std::move(*artifact));
}

Result<const schema::Layer *>
runtime::findLayer(const schema::Executable &executable, uint32_t index) {
  if (const schema::Layer *layer = findLayerEntry(executable, index))
    return layer;
  std::string present;
  for (const schema::Layer *layer : *executable.layers())
    present += (present.empty() ? "" : ", ") + std::to_string(layer->index());
  return makeError("the artifact has no layer ", index, "; it has ", present);
}

Status runtime::checkTokens(uint64_t tokens, const schema::Artifact &artifact) {
  if (tokens > artifact.max_tokens())
    return makeError(
        "too many tokens: ", tokens, ", and the artifact serves at most ",
        artifact.max_tokens(), "; compile with a larger --max-tokens");
  return {};
}

Status runtime::checkDeviceKind(uint32_t kind) {
  if (kind > MOE_VULKAN)
    return makeError(
        "the kind of device is ", kind,
        ", not MOE_ANY_DEVICE, MOE_CPU, MOE_CUDA, MOE_HIP or MOE_VULKAN");
  return {};
}

Status runtime::checkOptions(const moe_context_options &options,
                             const schema::Artifact &artifact) {
  constexpr uint32_t maxThreads = 4096;
  if (options.threads > maxThreads)
    return makeError("too many threads: ", options.threads,
                     ", and the limit is ", maxThreads);
  if (options.reserved || options.reserved2)
    return makeError("the options' reserved field is not zero");
  MOE_TRY(checkDeviceKind(options.device));
  MOE_TRY(checkCacheOptions(options, artifact));
  return checkTokens(options.max_tokens, artifact);
}

uint64_t runtime::unwantedOutputBytes(const schema::Program &program,
                                      uint32_t output, uint32_t maxTokens) {
  if (output == 0)
    return 0;
  return alignUp(evaluate(portBytes(*program.outputs()->Get(output)),
                          std::min(maxTokens, program.chunk_tokens())));
}

static Status allocateSharedMemory(Context &context) {
  uint64_t unwantedBytes = 0;
  for (const schema::Program *program : *context.executable->programs()) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < program->outputs()->size(); ++i)
      bytes += unwantedOutputBytes(*program, i, context.maxTokens);
    unwantedBytes = std::max(unwantedBytes, bytes);
  }
  auto unwanted = context.device->allocate(unwantedBytes);
  MOE_TRY(unwanted);
  context.unwantedOutputs = std::move(*unwanted);
  if (!context.ownsWorkspace)
    return {};
  auto workspace = context.device->allocate(
      workspaceBytes(*context.executable, context.maxTokens));
  MOE_TRY(workspace);
  context.workspace = std::move(*workspace);
  return {};
}

/// Null if this CPU lacks what the code needs, or has no threads to spare. The
/// GPU then computes everything.
static std::shared_ptr<Context> openHost(const Context &gpu) {
  const schema::Executable *host = gpu.executable->host();
  HostWorker *worker =
      host ? gpu.expertCache->enlistWorker(*gpu.executable) : nullptr;
  if (!worker)
    return nullptr;
  auto context = Context::create(gpu.artifact, {host},
                                 {.max_tokens = UINT32_MAX,
                                  .parallel_for = HostWorker::parallelFor,
                                  .parallel_for_data = worker});
  return context ? *context : nullptr;
}

Result<std::shared_ptr<Context>> Context::create(
    std::shared_ptr<const Artifact> artifact, const Executables &executables,
    const moe_context_options &options, std::shared_ptr<ExpertCache> cache) {
  auto context = std::make_shared<Context>();
  context->maxTokens =
      options.max_tokens ? options.max_tokens : (*artifact)->max_tokens();
  context->progress = options.progress;
  context->progressData = options.progress_data;
  context->ownsWorkspace = !options.caller_workspace;
  context->artifact = std::move(artifact);
  Result<Choice> choice = chooseDevice(executables, options);
  MOE_TRY(choice);
  context->executable = choice->executable;
  context->device = std::move(choice->device);
  MOE_TRY(allocateSharedMemory(*context));
  if (context->device->isHost() || !offloads(*context->executable))
    return context;
  auto own = cache ? cache : ExpertCache::create(context->device, options);
  MOE_TRY(own);
  context->expertCache = *own;
  MOE_TRY(context->expertCache->serve(*context, options.gpu));
  if (!options.gpu_only)
    context->host = openHost(*context);
  return context;
}
