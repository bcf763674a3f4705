// libmoert's C API with owning handles and errors as values.

#ifndef MOE_RUNTIME_MOERT_H
#define MOE_RUNTIME_MOERT_H

#include "moe/Support/Result.h"
#include "moe/moert.h"

#include <memory>
#include <vector>

namespace moe {

inline Status toStatus(moe_status status) {
  if (status != MOE_OK)
    return Error{moe_last_error()};
  return {};
}

template <typename T, void (*Release)(T *)>
class Handle {
public:
  Handle() = default;
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;
  ~Handle() { Release(pointer); }

  operator T *() const { return pointer; }
  /// Empties the handle, for a function to fill.
  T **out() {
    Release(std::exchange(pointer, nullptr));
    return &pointer;
  }

private:
  T *pointer = nullptr;
};

using ArtifactHandle = Handle<moe_artifact, moe_artifact_release>;
using ContextHandle = Handle<moe_context, moe_context_release>;
using ModelHandle = Handle<moe_model, moe_model_release>;
using LayerHandle = Handle<moe_layer, moe_layer_release>;

inline Result<std::vector<moe_tensor>>
listTensors(const moe_artifact *artifact, uint32_t layer, moe_role role) {
  size_t count = 0;
  MOE_TRY(toStatus(moe_artifact_tensor_count(artifact, layer, role, &count)));
  std::vector<moe_tensor> tensors(count, {sizeof(moe_tensor)});
  for (size_t i = 0; i < count; ++i)
    MOE_TRY(
        toStatus(moe_artifact_tensor(artifact, layer, role, i, &tensors[i])));
  return tensors;
}

inline bool hasTokenCount(const moe_tensor &tensor) {
  return tensor.rank != 0 && tensor.shape[0] < 0;
}

inline uint64_t tensorBytes(const moe_tensor &tensor, uint32_t tokens) {
  return tensor.bytes * (hasTokenCount(tensor) ? tokens : 1);
}

} // namespace moe

#endif // MOE_RUNTIME_MOERT_H
