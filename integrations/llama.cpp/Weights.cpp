#include "Weights.h"

#include "Buffers.h"
#include "Offloader.h"
#include "Types.h"
#include "Vulkan/VulkanGpu.h"
#include "moe/Support/HostMemory.h"
#include "moe/Support/Progress.h"

#include <algorithm>

namespace moe::ggml::weights {

using Forms = std::vector<Form>;

void markStreamed(const Tensor *experts) {
  std::lock_guard lock(getBuffersMutex());
  if (!experts->data || !isWeight(experts) || !hasKnownType(experts))
    return;
  if (std::string &refusal = getEntry(experts).refusal; refusal.empty())
    refusal = "a GPU reads these experts too";
}

/// The CPU has kernels for the file's layout too, if ggml has kept that.
static bool isReadableInPlace(const Tensor *tensor) {
  return api.backend_buffer_is_host(tensor->buffer);
}

bool mayTake(const Tensor *experts) {
  std::lock_guard lock(getBuffersMutex());
  Entry *entry = findEntry(experts);
  return entry && (entry->refusal.empty() || isReadableInPlace(experts));
}

std::string findReasonNotToPack(std::span<Tensor *const> tensors) {
  std::lock_guard lock(getBuffersMutex());
  for (const Tensor *tensor : tensors)
    if (Entry *entry = findEntry(tensor); entry && !entry->refusal.empty())
      return entry->refusal;
  return "";
}

bool areOnHost(std::span<Tensor *const> tensors) {
  return std::ranges::any_of(tensors, StandIn::of);
}

static Status checkOne(const Tensor *tensor, Device *device) {
  if (!tensor->data)
    return makeError("the weights are not loaded");
  if (StandIn *standIn = StandIn::of(tensor))
    return standIn->refusal.empty() ? Status() : makeError(standIn->refusal);
  bool isExperts = isExpertMatrix(tensor);
  if (isExperts && !hasKnownType(tensor))
    return makeError("moec does not know the type ",
                     api.type_name(tensor->type));
  Entry *entry = findEntry(tensor);
  std::string_view memory = api.backend_buffer_name(tensor->buffer);
  // The experts that have an entry can be read from the file, wherever they
  // are.
  if (isGpu(device) ? memory != api.backend_dev_name(device)
                    : !(isExperts && entry) && !isReadableInPlace(tensor))
    return makeError("the weights are in ", memory, " memory");
  if (isExperts && !entry)
    return makeError("the experts are not whole tensors of a GGUF file");
  return {};
}

Status check(std::span<Tensor *const> tensors, Device *device) {
  std::lock_guard lock(getBuffersMutex());
  for (const Tensor *tensor : tensors)
    MOE_TRY(checkOne(tensor, device));
  if (areOnHost(tensors) &&
      std::ranges::any_of(tensors, [](const Tensor *tensor) {
        return isExpertMatrix(tensor) && !StandIn::of(tensor);
      }))
    return makeError("only some of the experts' matrices are in host memory");
  if (std::string reason = findReasonNotToPack(tensors);
      !reason.empty() && !std::ranges::all_of(tensors, isReadableInPlace))
    return makeError(reason);
  return {};
}

static Result<std::vector<Forms>> listForms(std::span<Tensor *const> tensors,
                                            const Program &program,
                                            moe_context *context) {
  auto wanted = listTensors(program.entry.artifact, 0, MOE_WEIGHT);
  MOE_TRY(wanted);
  std::vector<Forms> forms(tensors.size());
  for (size_t position = 0; position < wanted->size(); ++position) {
    Form form{position, (*wanted)[position]};
    MOE_TRY(toStatus(
        moe_weight_packed_bytes(context, 0, position, &form.packedBytes)));
    size_t index = std::strtoul(form.description.name, nullptr, 10);
    if (index >= forms.size() ||
        form.description.bytes != api.nbytes(tensors[index]))
      return makeError("the cached artifact is for other weights; delete it");
    forms[index].push_back(form);
  }
  return forms;
}

/// Repacked experts cannot be paged out as a file's can. If some were repacked
/// where not all fit, the others would be read from the disk more often.
static Status checkHostMemory(uint64_t packedBytes) {
  uint64_t all = 0;
  uint64_t inFiles = 0;
  for (auto &[buffer, watched] : getWatched()) {
    bool isMapped = !watched.stock.free;
    for (auto &[name, entry] : watched.entries) {
      const Weight &weight = entry.weight;
      uint64_t bytes = watched.isOnGpu ? 0 : api.nbytes(weight.getTensor());
      all += bytes;
      if (!weight.isPacked() && (isMapped || weight.isDisplaced()))
        inFiles += bytes;
    }
  }
  // The other weights and llama.cpp's buffers need some too.
  if (packedBytes + inFiles + all / 8 > measureHostMemory().available)
    return makeError(
        "the repacked experts would not fit in the memory that is available");
  return {};
}

static Status packAnew(const Tensor *tensor, const Forms &forms,
                       const std::shared_ptr<const Program> &program,
                       moe_context *context) {
  Entry &entry = getEntry(tensor);
  if (!entry.refusal.empty())
    return makeError(entry.refusal);
  if (entry.weight.isPacked())
    MOE_TRY(restoreTensor(tensor, /*mayMove=*/true));
  ContextHandle withThreads;
  if (!isGpu(program->device) && isExpertMatrix(tensor)) {
    MOE_TRY(checkHostMemory(sumPackedBytes(forms)));
    // ggml has no threads to lend while llama.cpp creates a context.
    moe_context_options options{
        .size = sizeof(options), .caller_workspace = 1, .device = MOE_CPU};
    MOE_TRY(toStatus(moe_context_create(program->entry.artifact, &options,
                                        withThreads.out())));
    context = withThreads;
  }
  auto change = beginChange();
  showProgress(std::string("moec: repacking ") + tensor->name);
  Status status = entry.weight.pack(program, forms, context);
  showProgress("");
  return status;
}

Result<std::vector<const void *>>
pack(std::span<Tensor *const> tensors,
     const std::shared_ptr<const Program> &program, moe_context *context) {
  auto allForms = listForms(tensors, *program, context);
  MOE_TRY(allForms);
  std::lock_guard lock(getBuffersMutex());
  std::vector<const void *> addresses;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Tensor *tensor = tensors[index];
    const Forms &forms = (*allForms)[index];
    Entry *entry = nullptr;
    if (sumPackedBytes(forms) == 0) {
      if (!api.backend_buffer_is_host(tensor->buffer) &&
          !isGpu(program->device))
        return makeError("ggml keeps the experts in a layout of its own");
      MOE_TRY(restoreTensor(tensor, /*mayMove=*/true));
    } else if (entry = &getEntry(tensor);
               !entry->weight.isPackedFor(*program, forms[0].position)) {
      if (Status status = packAnew(tensor, forms, program, context); !status) {
        entry->refusal = status.error().message;
        return status.error();
      }
    }
    for (const Form &form : forms) {
      addresses.resize(std::max(addresses.size(), form.position + 1));
      addresses[form.position] =
          entry ? entry->weight.getAddress(form.position) : addressOf(tensor);
    }
  }
  return addresses;
}

Status restore(std::span<Tensor *const> nodes) {
  std::lock_guard lock(getBuffersMutex());
  for (const Tensor *node : nodes)
    for (const Tensor *source : node->sources)
      if (source && findEntry(source) && !isView(node) && !api.is_empty(node))
        MOE_TRY(restoreTensor(source, /*mayMove=*/!source->viewSource));
  return {};
}

void forgetRestorations(std::span<Tensor *const> tensors) {
  std::lock_guard lock(getBuffersMutex());
  for (const Tensor *tensor : tensors)
    if (Entry *entry = findEntry(tensor))
      entry->restorations = 0;
}

void makeRoom(Device *gpu, uint64_t bytes) {
  std::lock_guard lock(getBuffersMutex());
  if (std::shared_ptr<Offloader> offloader = Offloader::find(gpu))
    offloader->makeRoom(bytes);
  for (auto &[buffer, watched] : getWatched()) {
    for (auto &[name, entry] : watched.entries) {
      if (!entry.weight.hasGrownOn(gpu))
        continue;
      if (canSpare(gpu, bytes))
        return;
      if (restoreTensor(entry.weight.getTensor(), /*mayMove=*/true))
        entry.refusal = noRoomOnGpu;
    }
  }
}

} // namespace moe::ggml::weights
