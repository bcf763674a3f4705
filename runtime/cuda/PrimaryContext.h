#ifndef MOE_RUNTIME_CUDA_PRIMARYCONTEXT_H
#define MOE_RUNTIME_CUDA_PRIMARYCONTEXT_H

#include "cuda/Api.h"

namespace moe::cuda {

/// A reference to the context that the CUDA runtime API uses too, so that the
/// caller's pointers and streams are valid in it.
class PrimaryContext {
public:
  explicit PrimaryContext(const Api &api) : api(api) {}
  PrimaryContext(const PrimaryContext &) = delete;
  PrimaryContext &operator=(const PrimaryContext &) = delete;
  ~PrimaryContext() {
    if (context)
      api.primaryCtxRelease(deviceHandle);
  }

  Status retain(int ordinal) {
    MOE_TRY(api.check(api.deviceGet(&deviceHandle, ordinal), "find the GPU"));
    return api.check(api.primaryCtxRetain(&context, deviceHandle),
                     "open the GPU");
  }

  int device() const { return deviceHandle; }

  /// Calls a driver function in this context, and leaves the thread's own
  /// context as it was.
  template <typename Function, typename... Arguments>
  int call(Function function, Arguments... arguments) const {
    if (int result = api.ctxPush(context))
      return result;
    int result = function(arguments...);
    CUctx_st *popped = nullptr;
    api.ctxPop(&popped);
    return result;
  }

private:
  const Api &api;
  int deviceHandle = 0;
  CUctx_st *context = nullptr;
};

} // namespace moe::cuda

#endif // MOE_RUNTIME_CUDA_PRIMARYCONTEXT_H
