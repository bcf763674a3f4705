#include "Weights.h"

#include "Report.h"
#include "Types.h"
#include "Weight.h"

#include <algorithm>
#include <atomic>
#include <mutex>

namespace moe::ggml::weights {

namespace {
struct Entry {
  Weight weight;
  int restorations = 0;
  /// Why the tensor is not to be repacked (again).
  std::string refusal;
};

/// A buffer whose functions have been replaced, to follow its tensors.
struct Watched {
  Buffer stock;
  /// By name, since GGUF's writer reads through copies of the tensors.
  std::map<std::string, Entry, std::less<>> entries;
};

struct State {
  /// Guards the containers. Taken before `use`.
  std::recursive_mutex mutex;
  std::map<Buffer *, Watched> buffers;
  std::set<Backend *> readers;
  std::shared_mutex use;
  std::atomic<uint64_t> epoch = 0;
};
} // namespace

/// Never destroyed: a host may free its model from a static destructor.
static State &state = *new State;

/// One restoration may be a late warm-up. More mean that graphs alternate.
constexpr int maxRestorations = 2;

Use::Use() : lock(state.use) {}
uint64_t getEpoch() { return state.epoch; }

void addReader(Backend *backend) {
  std::lock_guard lock(state.mutex);
  state.readers.insert(backend);
}

void removeReader(Backend *backend) {
  std::lock_guard lock(state.mutex);
  state.readers.erase(backend);
}

static std::unique_lock<std::shared_mutex> beginChange() {
  std::unique_lock lock(state.use);
  for (Backend *backend : state.readers)
    api.backend_synchronize(backend);
  ++state.epoch;
  return lock;
}

static Entry *findEntry(const Tensor *tensor) {
  if (tensor->viewSource)
    tensor = tensor->viewSource;
  auto watched = state.buffers.find(tensor->buffer);
  if (watched == state.buffers.end())
    return nullptr;
  auto entry = watched->second.entries.find(tensor->name);
  return entry == watched->second.entries.end() ? nullptr : &entry->second;
}

static Status restoreTensor(const Tensor *tensor) {
  Entry *entry = findEntry(tensor);
  if (!entry || !entry->weight.isPacked())
    return {};
  auto change = beginChange();
  if (++entry->restorations >= maxRestorations && entry->refusal.empty())
    entry->refusal = "ggml keeps needing the weights in its own layout";
  return entry->weight.restore(state.buffers[tensor->buffer].stock.write);
}

/// For functions of ggml that have no way to fail.
static void restoreOrAbort(const Tensor *tensor) {
  if (Status status = restoreTensor(tensor); !status) {
    log("error: " + status.error().message);
    std::abort();
  }
}

static void readTensor(Buffer *buffer, const Tensor *tensor, void *data,
                       size_t offset, size_t size) {
  std::lock_guard lock(state.mutex);
  if (Entry *entry = findEntry(tensor); entry && entry->weight.isOverwritten())
    restoreOrAbort(tensor);
  state.buffers[buffer].stock.read(buffer, tensor, data, offset, size);
}

static void writeTensor(Buffer *buffer, Tensor *tensor, const void *data,
                        size_t offset, size_t size) {
  std::lock_guard lock(state.mutex);
  restoreOrAbort(tensor);
  if (Entry *entry = findEntry(tensor))
    entry->refusal = "the weights no longer are the file's";
  state.buffers[buffer].stock.write(buffer, tensor, data, offset, size);
}

static void freeBuffer(Buffer *buffer) {
  std::lock_guard lock(state.mutex);
  auto free = state.buffers[buffer].stock.free;
  state.buffers.erase(buffer);
  if (free)
    free(buffer);
}

static Entry &getEntry(const Tensor *tensor) {
  Buffer *buffer = tensor->buffer;
  auto [watched, isNew] = state.buffers.try_emplace(buffer, *buffer);
  if (isNew) {
    buffer->free = freeBuffer;
    buffer->read = readTensor;
    buffer->write = writeTensor;
  }
  return watched->second.entries
      .try_emplace(tensor->name, Weight(const_cast<Tensor *>(tensor)))
      .first->second;
}

void markStreamed(const Tensor *experts) {
  std::lock_guard lock(state.mutex);
  if (Entry &entry = getEntry(experts); entry.refusal.empty())
    entry.refusal = "the GPU reads these experts for long batches, so "
                    "repacking would double them; see --no-op-offload";
}

static Status checkMemory(const Tensor *tensor, Device *device) {
  std::string_view memory = api.backend_buffer_name(tensor->buffer);
  if (api.backend_dev_type(device) == CpuDevice
          ? memory != "CPU" && memory != "CPU_Mapped"
          : memory != api.backend_dev_name(device))
    return makeError("the weights are in ", memory, " memory");
  return {};
}

Status check(const Block &block, Device *device) {
  std::lock_guard lock(state.mutex);
  for (const Tensor *tensor : block.weights) {
    if (!tensor->data)
      return makeError("the weights are not loaded");
    MOE_TRY(checkMemory(tensor, device));
    if (isExpertMatrix(tensor) && !hasUsefulType(tensor))
      return makeError("experts of type ", api.type_name(tensor->type),
                       " gain nothing, or would need much more memory");
    if (Entry *entry = findEntry(tensor); entry && !entry->refusal.empty())
      return makeError(entry->refusal);
  }
  return {};
}

bool isPacked(const Block &block) {
  std::lock_guard lock(state.mutex);
  return std::ranges::any_of(block.weights, [](const Tensor *tensor) {
    Entry *entry = findEntry(tensor);
    return entry && entry->weight.isPacked();
  });
}

static Result<std::vector<std::vector<Form>>>
listForms(const Block &block, const Program &program, moe_context *context) {
  auto wanted = listTensors(program.artifact, 0, MOE_WEIGHT);
  MOE_TRY(wanted);
  std::vector<std::vector<Form>> forms(block.weights.size());
  for (size_t position = 0; position < wanted->size(); ++position) {
    Form form{position, (*wanted)[position]};
    MOE_TRY(toStatus(
        moe_weight_packed_bytes(context, 0, position, &form.packedBytes)));
    size_t index = std::strtoul(form.description.name, nullptr, 10);
    if (index >= forms.size() ||
        form.description.bytes != api.nbytes(block.weights[index]))
      return makeError("the cached artifact is for other weights; delete it");
    forms[index].push_back(form);
  }
  return forms;
}

Result<std::vector<const void *>> pack(const Block &block,
                                       const Program &program, Device *device,
                                       moe_context *context) {
  auto allForms = listForms(block, program, context);
  MOE_TRY(allForms);
  std::lock_guard lock(state.mutex);
  std::vector<const void *> addresses;
  for (size_t index = 0; index < block.weights.size(); ++index) {
    const Tensor *tensor = block.weights[index];
    const std::vector<Form> &forms = (*allForms)[index];
    bool needsPacking = std::ranges::any_of(forms, &Form::packedBytes);
    Entry &entry = getEntry(tensor);
    if (!needsPacking) {
      MOE_TRY(restoreTensor(tensor));
    } else if (!entry.weight.isPackedFor(program, forms[0].position)) {
      MOE_TRY(restoreTensor(tensor));
      auto change = beginChange();
      // Finding the tensor's file reads the tensor, which must not restore it.
      Weight weight = std::move(entry.weight);
      Status status = weight.pack(program, forms, device, context);
      entry.weight = std::move(weight);
      if (!status)
        entry.refusal = status.error().message;
      MOE_TRY(status);
    }
    for (const Form &form : forms) {
      addresses.resize(std::max(addresses.size(), form.position + 1));
      addresses[form.position] =
          needsPacking ? entry.weight.getAddress(form.position) : tensor->data;
    }
  }
  return addresses;
}

Status restore(std::span<Tensor *const> nodes) {
  std::lock_guard lock(state.mutex);
  for (const Tensor *node : nodes)
    for (const Tensor *source : node->sources)
      if (source && state.buffers.contains(source->buffer) && !isView(node) &&
          !api.is_empty(node))
        MOE_TRY(restoreTensor(source));
  return {};
}

} // namespace moe::ggml::weights
