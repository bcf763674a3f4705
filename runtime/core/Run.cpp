// Checks a run's arguments and enqueues its launches. Nothing here allocates
// unless it fails.

#include "core/Layer.h"

#include <algorithm>
#include <array>
#include <functional>

using namespace moe;
using namespace moe::runtime;

namespace {

/// The bytes that a run reads or writes through one of the caller's pointers.
struct Extent {
  const char *role;
  const char *name;
  uintptr_t begin;
  uint64_t bytes;

  bool overlaps(const Extent &other) const {
    return bytes && other.bytes && begin < other.begin + other.bytes &&
           other.begin < begin + bytes;
  }
};

std::ostream &operator<<(std::ostream &stream, const Extent &extent) {
  return stream << extent.role << extent.name;
}

Extent extentOf(const char *role, const schema::Port &port, const void *data,
                uint32_t tokens) {
  return {role, port.name()->c_str(), reinterpret_cast<uintptr_t>(data),
          data ? evaluate(portBytes(port), tokens) : 0};
}

Status checkAlignment(const Extent &extent, uint64_t alignment) {
  if (extent.begin % alignment)
    return makeError(extent, " is not aligned to ", alignment, " bytes");
  return {};
}

Status checkDisjoint(const Extent &written, const Extent &other) {
  if (written.overlaps(other))
    return makeError(written, " overlaps ", other,
                     "; give it memory of its own");
  return {};
}

Status checkPointers(const schema::Program &program, const moe_run_args &args) {
  if (args.input_count != program.inputs()->size())
    return makeError("the layer takes ", program.inputs()->size(),
                     " inputs, not ", args.input_count);
  if (args.output_count > program.outputs()->size())
    return makeError("the layer has ", program.outputs()->size(),
                     " outputs, not ", args.output_count);
  for (size_t i = 0; i < args.input_count; ++i)
    if (!args.inputs || !args.inputs[i])
      return makeError("input ", program.inputs()->Get(i)->name()->str(),
                       " is null");
  if (program.outputs()->size() != 0 &&
      (args.output_count == 0 || !args.outputs || !args.outputs[0]))
    return makeError("output ", program.outputs()->Get(0)->name()->str(),
                     " is null");
  return {};
}

Status checkExtents(const schema::Program &program, const moe_run_args &args,
                    const Extent &workspace, uint64_t alignment) {
  auto input = [&](size_t i) {
    return extentOf("input ", *program.inputs()->Get(i), args.inputs[i],
                    args.tokens);
  };
  auto output = [&](size_t i) {
    return extentOf("output ", *program.outputs()->Get(i), args.outputs[i],
                    args.tokens);
  };
  MOE_TRY(checkAlignment(workspace, allocationAlignment));
  for (size_t i = 0; i < args.input_count; ++i) {
    MOE_TRY(checkAlignment(input(i), alignment));
    MOE_TRY(checkDisjoint(workspace, input(i)));
  }
  for (size_t i = 0; i < args.output_count; ++i) {
    MOE_TRY(checkAlignment(output(i), alignment));
    MOE_TRY(checkDisjoint(output(i), workspace));
    for (size_t j = 0; j < args.input_count; ++j)
      MOE_TRY(checkDisjoint(output(i), input(j)));
    for (size_t j = 0; j < i; ++j)
      MOE_TRY(checkDisjoint(output(i), output(j)));
  }
  return {};
}

/// An empty batch launches nothing, so it could not fill such an output.
Status checkEmptyBatch(const schema::Program &program) {
  for (const schema::Port *port : *program.outputs())
    if (portBytes(*port).fixed())
      return makeError("output ", port->name()->str(),
                       " has a fixed size, so a run needs at least one token");
  return {};
}

std::byte *rowAddress(const void *data, const schema::Port &port,
                      uint32_t token) {
  return static_cast<std::byte *>(const_cast<void *>(data)) +
         portBytes(port).per_token() * token;
}

} // namespace

std::byte *Layer::workspaceOf(const moe_run_args &args) const {
  return args.workspace ? static_cast<std::byte *>(args.workspace)
                        : context->workspace.get();
}

Status Layer::check(const moe_run_args &args) const {
  if (args.tokens == 0)
    return checkEmptyBatch(program);
  MOE_TRY(checkTokens(args.tokens, **context->artifact));
  if (args.tokens > context->maxTokens)
    return makeError("too many tokens: ", args.tokens,
                     ", and the context was created for ", context->maxTokens);
  MOE_TRY(checkPointers(program, args));
  if (program.cache())
    MOE_TRY(context->expertCache->checkRoom(program, args.tokens));

  uint64_t needed = workspaceBytes(program, args.tokens);
  uint64_t given = args.workspace ? args.workspace_bytes : 0;
  if ((args.workspace || !context->ownsWorkspace) && given < needed)
    return makeError("the workspace has ", given, " bytes, and ", args.tokens,
                     " tokens need ", needed);
  Extent workspace{"the workspace", "",
                   reinterpret_cast<uintptr_t>(workspaceOf(args)), needed};
  return checkExtents(program, args, workspace,
                      context->device->operandAlignment());
}

std::byte *Layer::outputAddress(const moe_run_args &args, uint32_t output,
                                uint32_t firstToken) const {
  if (output < args.output_count && args.outputs[output])
    return rowAddress(args.outputs[output], *program.outputs()->Get(output),
                      firstToken);
  std::byte *address = context->unwantedOutputs.get();
  for (uint32_t before = 0; before < output; ++before)
    address += unwantedOutputBytes(program, before, context->maxTokens);
  return address;
}

Status Layer::launch(const schema::Launch &launch,
                     const schema::Variant &variant, const moe_run_args &args,
                     uint32_t firstToken, void *stream) {
  uint32_t tokens = std::min(args.tokens - firstToken, program.chunk_tokens());
  auto addressOf = [&](const schema::Operand &operand) -> void * {
    uint32_t i = operand.index();
    switch (operand.space()) {
    case schema::Space::Input:
      return rowAddress(args.inputs[i], *program.inputs()->Get(i), firstToken);
    case schema::Space::Output:
      return outputAddress(args, i, firstToken);
    case schema::Space::Weight:
      return const_cast<void *>(weights[i]);
    case schema::Space::Region:
      return workspaceOf(args) +
             evaluate(*variant.regions()->Get(i)->offset(), tokens);
    case schema::Space::History:
      return history.memory.get();
    default:
      return context->expertCache->getAddress(operand.space());
    }
  };
  std::array<void *, maxOperands> operands;
  size_t count = 0;
  for (const schema::Operand *operand : *launch.operands())
    operands[count++] = addressOf(*operand);
  uint32_t blocks = evaluate(*launch.grid(), tokens);
  if (blocks == 0)
    return {};
  return context->device->launch({launch.kernel(), blocks, int32_t(tokens),
                                  std::span(operands).first(count)},
                                 stream);
}

Status Layer::enqueueChunk(const moe_run_args &args, uint32_t firstToken,
                           uint32_t maxLaunches) {
  const schema::Variant &variant = variantFor(
      program, std::min(args.tokens - firstToken, program.chunk_tokens()));
  const auto &launches = *variant.launches();
  Link *link = program.cache() ? &context->expertCache->getLink() : nullptr;
  Result<void *> ahead = args.stream;
  if (link)
    ahead = link->beginRun(args.stream,
                           std::any_of(launches.begin(), launches.end(),
                                       std::mem_fn(&schema::Launch::on_link)));
  MOE_TRY(ahead);
  HostWorker *worker = host ? context->expertCache->getWorker() : nullptr;
  if (worker)
    worker->wake();

  // A run that stops early still waits, or the next would race with it.
  Status status;
  for (uint32_t position = 0; position < launches.size(); ++position) {
    const schema::Launch &next = *launches[position];
    if (link && next.awaits_link())
      MOE_TRY(link->join(args.stream));
    if (worker && next.awaits_host())
      MOE_TRY(link->awaitZero(worker->getMailboxOnDevice(), args.stream));
    if (status && position < maxLaunches)
      status = launch(next, variant, args, firstToken,
                      next.on_link() ? *ahead : args.stream);
  }
  MOE_TRY(status);
  return link ? link->endRun(args.stream) : Status();
}

Status Layer::enqueue(const moe_run_args &args, uint32_t maxLaunches) {
  for (uint32_t first = 0; first < args.tokens; first += program.chunk_tokens())
    MOE_TRY(enqueueChunk(args, first, maxLaunches));
  return {};
}
