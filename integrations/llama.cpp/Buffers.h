// The buffers that hold weights which the plug-in may repack. Through ggml's
// functions they still read and change as if it had not.

#ifndef MOE_LLAMA_CPP_BUFFERS_H
#define MOE_LLAMA_CPP_BUFFERS_H

#include "StandIn.h"
#include "Weight.h"

#include <mutex>
#include <shared_mutex>

namespace moe::ggml {

struct Entry {
  Weight weight;
  /// What the loader has yet to write. Any more is a change.
  uint64_t unwrittenBytes = 0;
  int restorations = 0;
  /// Why the tensor is not to be repacked (again).
  std::string refusal;
  std::unique_ptr<StandIn> standIn;
};

struct Watched {
  Buffer stock;
  bool isOnGpu = false;
  /// Unless 0, the buffer has only these bytes, and its experts lie elsewhere.
  size_t realBytes = 0;
  size_t usedBytes = 0;
  /// By name, since GGUF's writer reads through copies of the tensors.
  std::map<std::string, Entry, std::less<>> entries;
};

/// The next functions, and what they return, need this held.
std::recursive_mutex &getBuffersMutex();
std::map<Buffer *, Watched> &getWatched();
Watched &watch(Buffer *buffer);
Entry &getEntry(const Tensor *tensor);
/// Of the tensor, or of the one that it is a view of. May be null.
Entry *findEntry(const Tensor *tensor);
/// Waits for all that read weights, and keeps them out.
std::unique_lock<std::shared_mutex> beginChange();
/// Makes the memory behind `tensor` hold what ggml expects. If the tensor
/// `mayMove`, it also gives up any memory that it has gained.
Status restoreTensor(const Tensor *tensor, bool mayMove);

/// Whether the tensor's memory may hold something else than ggml expects.
bool isFollowed(const Tensor *tensor);
/// Keeps one of ggml-vulkan's buffers from copying straight from such a tensor.
void guardCopies(Buffer *buffer);
/// Precedes a write that does not go through the tensor's buffer.
void prepareWrite(const Tensor *tensor, size_t bytes);
/// Reads from the model's file, if that is where the tensor's bytes are now.
bool readDisplaced(const Tensor *tensor, void *data, size_t offset,
                   size_t bytes);

/// No weight changes its form while this is held.
std::shared_lock<std::shared_mutex> useWeights();
/// Grows whenever a weight changes its form.
uint64_t getEpoch();
/// A change waits for the work that these back ends have queued.
void addReader(Backend *backend);
void removeReader(Backend *backend);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_BUFFERS_H
