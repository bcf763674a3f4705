// A vendor's library, loaded when it is first needed.

#ifndef MOE_RUNTIME_GPU_DRIVER_H
#define MOE_RUNTIME_GPU_DRIVER_H

#include "core/Fork.h"
#include "gpu/Api.h"
#include "moe/Artifact/Artifact.h"
#include "moe/moert.h"

#include <dlfcn.h>

namespace moe::gpu {

struct Launch {
  Function *function;
  unsigned blocks;
  unsigned threads;
  unsigned sharedBytes;
  /// It may start before its predecessor ends.
  bool startsEarly;
  Stream *stream;
  void **parameters;
  /// Null, or the parameters that the kernel takes as tensor maps.
  const flatbuffers::Vector<flatbuffers::Offset<schema::TensorMap>> *tensorMaps;
  int32_t tokens;
};

/// What a thread needs to make its calls go to one GPU.
struct Binding {
  int ordinal = 0;
  int device = 0;
  void *context = nullptr;
};

/// The virtual functions are all that differs between CUDA and HIP. Those that
/// return an `int` give 0 or the library's error code.
class Driver : public Api {
public:
  /// Loads and starts MOE_CUDA's or MOE_HIP's library once, or says why not.
  static Result<const Driver *> get(moe_device kind);

  /// Neither vendor's library works in a forked child, and a call could wait
  /// for ever. `inheritedError` is the code of a call that is not made.
  bool isInherited() const { return generation != runtime::forkGeneration; }
  static constexpr int inheritedError = -1;

  /// Turns an error code into "cannot <action><subject>: <the reason>".
  Status check(int code, const char *action, const char *subject = "") const;

  /// Such as "sm_86" or "gfx1100", of an ordinal that exists.
  virtual Result<std::string> findArchitecture(int ordinal) const = 0;
  virtual int countMultiprocessors(int *count, int device) const = 0;

  virtual int retain(Binding &binding) const = 0;
  virtual void release(const Binding &binding) const = 0;
  /// `leave` returns the thread to the GPU that it had before `enter`.
  virtual int enter(const Binding &binding, Binding &previous) const = 0;
  virtual void leave(const Binding &binding, Binding &previous) const = 0;

  virtual int allowSharedBytes(Function *function, int bytes) const = 0;
  virtual int launch(const Launch &launch) const = 0;
  /// Holds the stream until a word of pinned host memory is zero.
  virtual int awaitZero(Stream *stream, const void *word) const = 0;

protected:
  ~Driver() = default;

  virtual std::string describeFailure(int code) const = 0;

  template <typename Pointer>
  static bool findSymbol(void *library, const char *name, Pointer &function) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    return function != nullptr;
  }

private:
  unsigned generation = runtime::forkGeneration;
};

Result<const Driver *> loadCudaDriver();
Result<const Driver *> loadHipDriver();

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_DRIVER_H
