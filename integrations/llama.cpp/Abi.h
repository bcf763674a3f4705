// The part of ggml's binary interface that the plug-in uses. Declaring it here
// lets one build serve several versions, with no llama.cpp at build time.

#ifndef MOE_LLAMA_CPP_ABI_H
#define MOE_LLAMA_CPP_ABI_H

#include "Libraries.h"
#include "moe/Support/Result.h"

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace moe::ggml {

struct Allocator;
struct Backend;
struct Buffer;
struct BufferType;
struct Context;
struct Device;
struct Scheduler;

/// Ops and types are numbered differently in each version: go by their names.
struct Tensor {
  enum Flag : uint8_t { Output = 2, Compute = 16 };

  int32_t type;
  Buffer *buffer;
  std::array<int64_t, 4> extents; ///< Fastest first.
  std::array<size_t, 4> strides;
  int32_t op;
  std::array<int32_t, 16> parameters;
  int32_t flags;
  std::array<Tensor *, 10> sources;
  Tensor *viewSource;
  size_t viewOffset;
  void *data;
  char name[64];
  void *extra;
  char padding[8];
};

struct Graph {
  int capacity;
  int nodeCount;
  int leafCount;
  Tensor **nodes;
  void *unused[3];
  /// A hash table that covers the whole graph, even in a slice of it.
  const int32_t *useCounts;
  size_t slotCount;
  const uint32_t *slotIsUsed;
  Tensor *const *slots;
  int order;
  /// Equal for graphs that are equal, unless 0.
  uint64_t id;
};

enum DeviceKind : uint8_t { CpuDevice = 0, GpuDevice = 1, IntegratedGpu = 2 };
constexpr int weightsUsage = 1;
constexpr int computeUsage = 2;
constexpr int success = 0;
constexpr int failure = -1;
constexpr int outOfMemory = -2;

struct Lifetimes {
  void (*keepAlive)(void *data, Tensor *tensor, Tensor *until);
  void *data;
};

struct Backend {
  void *unused[2];
  void (*free)(Backend *);
  void (*write)(Backend *, Tensor *, const void *, size_t, size_t);
  void (*read)(Backend *, const Tensor *, void *, size_t, size_t);
  void (*writeRows)(Backend *, Tensor *, const void *, size_t, size_t, size_t,
                    size_t, size_t);
  void (*readRows)(Backend *, const Tensor *, void *, size_t, size_t, size_t,
                   size_t, size_t);
  bool (*copy)(Backend *from, Backend *to, const Tensor *, Tensor *);
  void *moreUnused[5];
  int (*compute)(Backend *, Graph *);
  void *events[2];
  /// Precedes allocation. The last argument exists if `Traits::hasLifetimes`.
  void (*optimize)(Backend *, Graph *, Lifetimes *);
  Device *device;
  void *context;
};

struct Device {
  void *unused[5];
  Backend *(*createBackend)(Device *, const char *);
  BufferType *(*getBufferType)(Device *);
  void *getHostBufferType;
  Buffer *(*wrapMemory)(Device *, void *, size_t, size_t);
  bool (*supportsOp)(Device *, const Tensor *);
  void *supportsBufferType;
  bool (*offloadsOp)(Device *, const Tensor *);
};

/// The slots that all versions have. See also `getSize`.
struct Buffer {
  void (*free)(Buffer *);
  void *getBase;
  int (*initTensor)(Buffer *, Tensor *);
  void (*fill)(Buffer *, Tensor *, uint8_t, size_t, size_t);
  void (*write)(Buffer *, Tensor *, const void *, size_t, size_t);
  void (*read)(Buffer *, const Tensor *, void *, size_t, size_t);
  /// Where one of these is null, ggml goes through `write` and `read`.
  void *writeRows, *readRows;
  bool (*copy)(Buffer *, const Tensor *, Tensor *);
  void (*clear)(Buffer *, uint8_t);
  void *reset;
};

using AllocatedSize = size_t (*)(BufferType *, const Tensor *);
struct BufferType {
  void *name;
  Buffer *(*allocate)(BufferType *, size_t);
};

struct Registration {
  int apiVersion;
  const char *(*name)(Registration *);
  size_t (*deviceCount)(Registration *);
  void *device;
  void *(*findFunction)(Registration *, const char *);
  void *context;
};

struct ContextOptions {
  size_t bytes;
  void *memory;
  bool holdsNoData;
};

using CustomOp = void (*)(Tensor *, int thread, int threads, void *data);

/// What differs between versions of ggml, as trying it shows.
struct Traits {
  int allocatedSizeSlot;
  /// Optional slots after `Buffer::reset`, which copy several tensors at once.
  size_t batchSlots;
  bool hasLifetimes;
};

// clang-format off
#define MOE_GGML_FUNCTIONS(X)                                                  \
  X(version, const char *())                                                   \
  X(init, Context *(ContextOptions))                                           \
  X(free, void(Context *))                                                     \
  X(tensor_overhead, size_t())                                                 \
  X(op_desc, const char *(const Tensor *))                                     \
  X(type_name, const char *(int))                                              \
  X(type_size, size_t(int))                                                    \
  X(blck_size, int64_t(int))                                                   \
  X(nbytes, size_t(const Tensor *))                                            \
  X(is_contiguous, bool(const Tensor *))                                       \
  X(is_empty, bool(const Tensor *))                                            \
  X(cont, Tensor *(Context *, Tensor *))                                       \
  X(arange, Tensor *(Context *, float, float, float))                          \
  X(custom_4d, Tensor *(Context *, int, int64_t, int64_t, int64_t, int64_t,    \
                        Tensor **, int, CustomOp, int, void *))                \
  X(new_graph_custom, Graph *(Context *, size_t, bool))                        \
  X(build_forward_expand, void(Graph *, Tensor *))                             \
  X(graph_overhead_custom, size_t(size_t, bool))                               \
  X(gallocr_new, Allocator *(BufferType *))                                    \
  X(gallocr_alloc_graph, bool(Allocator *, Graph *))                           \
  X(gallocr_free, void(Allocator *))                                           \
  X(backend_dev_description, const char *(Device *))                           \
  X(backend_dev_count, size_t())                                               \
  X(backend_dev_get, Device *(size_t))                                         \
  X(backend_dev_by_type, Device *(int))                                        \
  X(backend_sched_new,                                                         \
    Scheduler *(Backend **, BufferType **, int, size_t, bool, bool))           \
  X(backend_sched_split_graph, void(Scheduler *, Graph *))                     \
  X(backend_sched_free, void(Scheduler *))                                     \
  X(backend_dev_name, const char *(Device *))                                  \
  X(backend_dev_type, int(Device *))                                           \
  X(backend_dev_backend_reg, Registration *(Device *))                         \
  X(backend_dev_buffer_type, BufferType *(Device *))                           \
  X(backend_dev_init, Backend *(Device *, const char *))                       \
  X(backend_dev_supports_op, bool(Device *, const Tensor *))                   \
  X(backend_dev_offload_op, bool(Device *, const Tensor *))                    \
  X(backend_get_device, Device *(Backend *))                                   \
  X(backend_free, void(Backend *))                                             \
  X(backend_synchronize, void(Backend *))                                      \
  X(backend_graph_compute_async, int(Backend *, Graph *))                      \
  X(backend_buft_alloc_buffer, Buffer *(BufferType *, size_t))                 \
  X(backend_buft_get_alloc_size, size_t(BufferType *, const Tensor *))         \
  X(backend_buffer_name, const char *(Buffer *))                               \
  X(backend_buffer_get_base, void *(Buffer *))                                 \
  X(backend_buffer_get_type, BufferType *(Buffer *))                           \
  X(backend_buffer_get_usage, int(Buffer *))                                   \
  X(backend_buffer_set_usage, void(Buffer *, int))                             \
  X(backend_buffer_free, void(Buffer *))                                       \
  X(backend_buffer_get_size, size_t(Buffer *))                                 \
  X(backend_buffer_get_alignment, size_t(Buffer *))                            \
  X(backend_buffer_is_host, bool(Buffer *))                                    \
  X(backend_buffer_init_tensor, int(Buffer *, Tensor *))                       \
  X(backend_buffer_clear, void(Buffer *, uint8_t))                             \
  X(backend_buft_get_alignment, size_t(BufferType *))                          \
  X(backend_dev_memory, void(Device *, size_t *, size_t *))                    \
  X(backend_dev_buffer_from_host_ptr,                                          \
    Buffer *(Device *, void *, size_t, size_t))                                \
  X(backend_reg_get_proc_address, void *(Registration *, const char *))        \
  X(backend_tensor_memset, void(Tensor *, uint8_t, size_t, size_t))            \
  X(backend_tensor_get_2d,                                                     \
    void(const Tensor *, void *, size_t, size_t, size_t, size_t, size_t))      \
  X(backend_tensor_set_2d,                                                     \
    void(Tensor *, const void *, size_t, size_t, size_t, size_t, size_t))      \
  X(backend_tensor_get_async,                                                  \
    void(Backend *, const Tensor *, void *, size_t, size_t))                   \
  X(backend_tensor_set_async,                                                  \
    void(Backend *, Tensor *, const void *, size_t, size_t))                   \
  X(backend_tensor_get_2d_async, void(Backend *, const Tensor *, void *,       \
    size_t, size_t, size_t, size_t, size_t))                                   \
  X(backend_tensor_set_2d_async, void(Backend *, Tensor *, const void *,       \
    size_t, size_t, size_t, size_t, size_t))                                   \
  X(backend_tensor_copy_async,                                                 \
    void(Backend *, Backend *, const Tensor *, Tensor *))                      \
  X(backend_tensor_get, void(const Tensor *, void *, size_t, size_t))          \
  X(backend_tensor_set, void(Tensor *, const void *, size_t, size_t))
// clang-format on

/// The ggml of this process: `api.nbytes` is its `ggml_nbytes`.
struct Api {
#define MOE_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name;
  MOE_GGML_FUNCTIONS(MOE_DECLARE)
#undef MOE_DECLARE
  Traits traits;
};
extern Api api;

/// Fills `api`, if ggml is laid out as declared.
Status loadApi();

/// Calls ggml on objects that are laid out as declared, to see if it agrees.
/// These two find the traits, and the second relies on the first. An error
/// follows "ggml" in a sentence.
Status tryTables();
Status tryScheduler();

inline AllocatedSize &getAllocatedSizeSlot(BufferType *type) {
  return reinterpret_cast<AllocatedSize *>(type)[api.traits.allocatedSizeSlot];
}

using Alignment = size_t (*)(BufferType *);
inline Alignment &getAlignmentSlot(BufferType *type) {
  return reinterpret_cast<Alignment *>(type)[api.traits.allocatedSizeSlot - 2];
}

inline std::span<void *> getBatchSlots(Buffer *buffer) {
  return {reinterpret_cast<void **>(buffer + 1), api.traits.batchSlots};
}

/// It follows the slots, the type and the context.
inline size_t &getSize(Buffer *buffer) {
  return reinterpret_cast<size_t *>(buffer + 1)[api.traits.batchSlots + 2];
}

/// How many operands in the whole of `graph` are `node`.
int countUses(const Graph &graph, const Tensor *node);

inline bool isOp(const Tensor *tensor, std::string_view name) {
  return api.op_desc(tensor) == name;
}

/// False for null: ggml asks devices about ops that have no sources.
inline bool hasInName(const Tensor *tensor, std::string_view part) {
  return tensor &&
         std::string_view(tensor->name).find(part) != std::string_view::npos;
}

bool isGpu(Device *device);

/// Whether the node computes nothing.
bool isView(const Tensor *tensor);
bool isWeight(const Tensor *tensor);
/// By name, so it is known before the tensor is loaded. False for null.
bool isExpertMatrix(const Tensor *tensor);
/// Whoever asks a device about an op may have filled in no more than its kind.
inline bool multipliesExperts(const Tensor *op) {
  return isOp(op, "MUL_MAT_ID") && isExpertMatrix(op->sources[0]);
}
/// As llama.cpp's warm-up does.
inline bool usesAllExperts(const Tensor *product) {
  return product->sources[2]->extents[0] == product->sources[0]->extents[2];
}

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_ABI_H
