/* libmoert runs the artifacts that moe-compile makes. See docs/runtime.md.
 *
 * No function aborts or throws: a failure is a status, and moe_last_error()
 * says why. Set each struct's `size` to its sizeof and zero what you do not
 * use. Handles may be released in any order, and releasing null does nothing.
 * One thread at a time may use a context and its layers. After a fork, the
 * child may use those on the CPU, and release any. */

#ifndef MOE_MOERT_H
#define MOE_MOERT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum moe_status {
  MOE_OK = 0,
  MOE_BAD_ARGUMENT = 1,
  MOE_BAD_ARTIFACT = 2,
  /* The weights are unreadable, or not those that the artifact was made for. */
  MOE_BAD_WEIGHTS = 3,
  /* There is no suitable device, or it failed or ran out of memory. */
  MOE_DEVICE_ERROR = 4,
  /* The host ran out of memory or threads. */
  MOE_SYSTEM_ERROR = 5
} moe_status;

/* The message of this thread's latest failure, valid until its next one. */
const char *moe_last_error(void);

/* ---- Artifacts: nothing here needs a device. ---- */

typedef struct moe_artifact moe_artifact;

/* An artifact holds executable code: open only those that you trust. */
moe_status moe_artifact_open(const char *path, moe_artifact **artifact);
moe_status moe_artifact_open_memory(const void *data, size_t bytes,
                                    moe_artifact **artifact);
void moe_artifact_release(moe_artifact *artifact);

/* What a description points to lives as long as the artifact's handle. */
typedef struct moe_artifact_info {
  size_t size;
  const char *architecture; /* Empty if the graph names none. */
  const char *target;       /* Several are separated by commas. */
  uint32_t max_tokens;
  uint32_t layer_count;
  const uint32_t *layers; /* The blocks' indices in the model. */
} moe_artifact_info;

moe_status moe_artifact_describe(const moe_artifact *artifact,
                                 moe_artifact_info *info);

typedef enum moe_role {
  MOE_INPUT = 0,
  MOE_OUTPUT = 1,
  MOE_WEIGHT = 2
} moe_role;

/* A dense tensor. */
typedef struct moe_tensor {
  size_t size;
  const char *name;
  const char *type;     /* ggml's name in lower case: "f32", "i32", "q4_k". */
  const int64_t *shape; /* Slowest first. A leading -1 is the token count. */
  size_t rank;
  uint64_t bytes;        /* For one token, if the shape has a token count. */
  uint32_t first_expert; /* Of a weight that is a slice of a model's experts. */
  /* 1: floats of shape [..., R, K] lie in memory as [..., K, R]. Binding and
   * packing take either order, whichever the artifact describes. */
  uint32_t column_major;
  const void *data;   /* Only binding and packing read this. */
  uint32_t offloaded; /* 1: a weight that stays in host memory. */
  uint32_t reserved;
} moe_tensor;

moe_status moe_artifact_tensor_count(const moe_artifact *artifact,
                                     uint32_t layer, moe_role role,
                                     size_t *count);
moe_status moe_artifact_tensor(const moe_artifact *artifact, uint32_t layer,
                               moe_role role, size_t position,
                               moe_tensor *tensor);

/* Enough for every target, every layer and every batch of up to `tokens`. */
moe_status moe_artifact_workspace_bytes(const moe_artifact *artifact,
                                        uint32_t tokens, uint64_t *bytes);

/* ---- Contexts: an artifact's code and workspace on one device. ---- */

typedef struct moe_context moe_context;

typedef enum moe_device {
  MOE_ANY_DEVICE = 0, /* CUDA, else HIP, else Vulkan, else the CPU. */
  MOE_CPU = 1,
  MOE_CUDA = 2,
  MOE_HIP = 3,
  MOE_VULKAN = 4
} moe_device;

/* What to give moe-compile's --target for a device of this machine: "sm_86",
 * "gfx1100", "vulkan-dot32" or "cpu". The name is valid until this thread's
 * next such call. */
moe_status moe_device_target(moe_device device, int32_t gpu,
                             const char **target);

typedef void (*moe_task)(void *task_data, int32_t index);
/* Calls `task` for each index below `count`, on any threads and in any order,
 * and returns when all calls have returned. */
typedef void (*moe_parallel_for)(void *user_data, int32_t count, moe_task task,
                                 void *task_data);

/* Follows the binding of a layer, in bytes. Only the last call, which comes
 * after a failure too, has `done` equal to `total`. */
typedef void (*moe_progress)(void *user_data, uint64_t done, uint64_t total);

/* An engine's own Vulkan device, which must outlive the context. docs/vulkan.md
 * lists the features to enable. Memory is named by its VkDeviceAddress. */
typedef struct moe_vulkan_device {
  size_t size;
  void *instance;
  void *physical_device;
  void *device;
  /* A compute queue. Only moe_layer_run with a command buffer never uses it. */
  void *queue;
  uint32_t queue_family;
  uint32_t cooperative_matrices; /* 1: VK_KHR_cooperative_matrix is enabled. */
  /* Unless null, the vkGetInstanceProcAddr to use in place of the loader's. */
  void *get_instance_proc_addr;
} moe_vulkan_device;

/* As moe_device_target, for such a device. */
moe_status moe_vulkan_target(const moe_vulkan_device *device,
                             const char **target);

typedef struct moe_context_options {
  size_t size;
  int32_t gpu;               /* The GPU's ordinal, among those of its kind. */
  uint32_t max_tokens;       /* 0: the artifact's limit. */
  uint32_t caller_workspace; /* 1: allocate none, each run brings its own. */
  uint32_t threads;          /* Of the default pool. 0: the usable cores. */
  moe_parallel_for parallel_for; /* Replaces the default pool. */
  void *parallel_for_data;
  moe_progress progress;
  void *progress_data;
  uint32_t device; /* A moe_device: the only kind to consider. */
  uint32_t reserved;
  /* What a GPU keeps of offloaded experts between runs, in bytes or as a
   * percentage of all of them. Set at most one. See docs/offload.md. */
  uint64_t expert_cache_bytes;
  double expert_cache_percent;
  uint32_t expert_cache_layers; /* To be bound. 0: the artifact's, once each. */
  /* The longest run, which decides the least room. 0: `max_tokens`. */
  uint32_t expert_cache_tokens;
  /* Unless null, the `expert_cache_bytes` on the GPU that the cache lies in,
   * aligned to 128. Spare slots for that run are allocated beside it. */
  void *expert_cache_memory;
  /* Unless null, a context on the same GPU whose cache and threads serve this
   * one too, with the settings that they have. */
  moe_context *expert_cache_of;
  /* 1: the CPU computes no offloaded expert, so the bits are those of resident
   * ones. Else it does on `threads` of the runtime's own. */
  uint32_t gpu_only;
  uint32_t reserved2;
  /* Unless null, the device to run on, in place of `device` and `gpu`. */
  const moe_vulkan_device *vulkan;
} moe_context_options;

/* `options` may be null. */
moe_status moe_context_create(const moe_artifact *artifact,
                              const moe_context_options *options,
                              moe_context **context);
void moe_context_release(moe_context *context);

/* A new handle to the part of the artifact that the context runs. Its target,
 * workspace size and list of weights are those of the context's device. */
moe_status moe_context_artifact(const moe_context *context,
                                moe_artifact **artifact);

/* All zero for a context with no cache of experts. */
typedef struct moe_expert_cache_info {
  size_t size;
  uint64_t bytes;        /* In the GPU's memory. */
  uint64_t kept_experts; /* The most that stay between runs. */
  /* Since the context was created. An expert counts once in each run. */
  uint64_t uses;
  uint64_t hits;
  uint64_t bytes_moved;
  uint64_t computed_on_cpu; /* Of the misses. */
  uint64_t longest_run;     /* The tokens that there is room for. */
} moe_expert_cache_info;

/* Follows the work on the default stream, and waits until that is done. */
moe_status moe_context_expert_cache(moe_context *context,
                                    moe_expert_cache_info *info);

/* Takes the cache's size, layers, tokens and memory from `options`. If the size
 * changes, the cache is emptied: its runs must have ended, and graphs that have
 * captured them are void. After a failure, no run has room. */
moe_status moe_context_set_expert_cache(moe_context *context,
                                        const moe_context_options *options);

/* Lends this thread to the offloaded experts that the CPU is to compute, and
 * returns at once if there are none. An engine that has a pool sets `threads`
 * to 1, and has the pool's threads call this in a loop while runs are under
 * way. They may do so beside moe_layer_run and each other, but beside no other
 * call on a context that shares the cache. */
void moe_context_help(moe_context *context);

/* Memory on the context's device, for callers with no allocator of their own.
 * Copies follow the work on the default stream, and wait until they are done.
 */
moe_status moe_memory_allocate(moe_context *context, uint64_t bytes,
                               void **memory);
void moe_memory_free(moe_context *context, void *memory);
moe_status moe_memory_write(moe_context *context, void *memory,
                            const void *host, uint64_t bytes);
moe_status moe_memory_read(moe_context *context, void *host, const void *memory,
                           uint64_t bytes);

/* ---- Layers: one block's program, bound to its weights. ---- */

typedef struct moe_model moe_model;
typedef struct moe_layer moe_layer;

/* Maps a GGUF file, all shards of a split one given the first, or a Hugging
 * Face folder. */
moe_status moe_model_open(const char *path, moe_model **model);
void moe_model_release(moe_model *model);

moe_status moe_layer_bind_model(moe_context *context, uint32_t index,
                                const moe_model *model, moe_layer **layer);
/* Finds each weight among `tensors` by its name. The data is in host memory, as
 * a GGUF holds it. A GPU copies what is not offloaded. The rest
 * must stay as it is until the layer is released. For a slice of the experts,
 * give the slice or the whole tensor. */
moe_status moe_layer_bind_memory(moe_context *context, uint32_t index,
                                 const moe_tensor *const *tensors, size_t count,
                                 moe_layer **layer);
void moe_layer_release(moe_layer *layer);

/* Weights in the caller's memory. A `position` is one in the list of weights of
 * moe_context_artifact's handle, where a tensor appears once for each form in
 * which the kernels read it. */

/* Gives 0 if the kernels read the tensor as a GGUF holds it. */
moe_status moe_weight_packed_bytes(const moe_context *context, uint32_t layer,
                                   size_t position, uint64_t *bytes);

typedef struct moe_pack_args {
  size_t size;
  uint32_t layer;
  /* 1: the tensor's data is in the device's memory, and complete. */
  uint32_t source_on_device;
  size_t position;
  const moe_tensor *source; /* As moe_layer_bind_memory takes it. */
  /* In the device's memory. It may start where the source does, to pack in
   * place, and may not overlap it otherwise. */
  void *packed;
  uint64_t packed_bytes; /* How much room there is. */
} moe_pack_args;

/* Writes a weight as the kernels read it, and waits until that is done. A
 * weight that needs no packing is copied. The result suits any context that
 * runs the same part of the same artifact. */
moe_status moe_weight_pack(moe_context *context, const moe_pack_args *args);

/* Copies nothing: `weights` has the device's address for each position, and the
 * memory must outlive the layer's runs. Packed weights are aligned to 32 bytes,
 * and others as inputs are. An offloaded weight is in host memory, which is
 * pinned where it lies unless it is so already. */
moe_status moe_layer_bind_packed(moe_context *context, uint32_t index,
                                 const void *const *weights, size_t count,
                                 moe_layer **layer);

/* Inputs and outputs are in the device's memory, in the order in which
 * moe_artifact_tensor lists them, and aligned to 16 bytes on a GPU and 4 on the
 * CPU. What is written may overlap nothing else. */
typedef struct moe_run_args {
  size_t size;
  uint32_t tokens;
  const void *const *inputs;
  size_t input_count;
  /* Any output but the first may be null, or left off the end, if unwanted. */
  void *const *outputs;
  size_t output_count;
  /* A hipStream_t, a stream of CUDA's primary context, or a VkCommandBuffer
   * that is recording. */
  void *stream;
  void *workspace; /* Null: the context's. Else aligned to 256 bytes. */
  uint64_t workspace_bytes;
} moe_run_args;

/* On a GPU this only enqueues launches, so a CUDA or HIP graph can capture it.
 * On the CPU it returns when the outputs are written. It allocates nothing, and
 * after MOE_BAD_ARGUMENT it has launched nothing. */
moe_status moe_layer_run(moe_layer *layer, const moe_run_args *args);

#ifdef __cplusplus
}
#endif

#endif /* MOE_MOERT_H */
