// The ways in. ggml loads what GGML_BACKEND_PATH names, though only some
// programs ask it to. With LD_PRELOAD the plug-in sees a program start
// llama.cpp, or else sees llama.cpp start its clock to load a model.

#include "Abi.h"
#include "Compiler.h"
#include "Hooks.h"
#include "Report.h"

#include <cerrno>

using namespace moe;
using namespace moe::ggml;

static bool isDisabled() { return isSwitchedOn("MOE_DISABLE"); }

static void leaveEverything(const std::string &reason) {
  log("left everything to ggml: " + reason);
}

static bool start(const void *caller) {
  static const bool isOn = [&] {
    adoptLibraries(caller);
    Status status = isDisabled() ? makeError("MOE_DISABLE is set") : loadApi();
    if (status)
      record(std::string("started in ggml ") + api.version());
    else
      leaveEverything(status.error().message);
    return static_cast<bool>(status);
  }();
  if (isOn)
    hookDevices();
  return isOn;
}

[[gnu::constructor]] static void noteStaticBuild() {
  if (!isDisabled() && isLinkedStatically())
    leaveEverything(std::string(program_invocation_short_name) +
                    " has ggml built in, and the plug-in needs it as a shared "
                    "library");
}

template <typename Return = void>
static Return callFor(const void *caller, const char *name) {
  void *function = findFunctionFor(caller, name);
  return function ? reinterpret_cast<Return (*)()>(function)() : Return();
}

extern "C" {

void llama_backend_init() {
  void *stock =
      findFunctionFor(__builtin_return_address(0), "llama_backend_init");
  if (stock)
    reinterpret_cast<void (*)()>(stock)();
  start(stock);
}

/// A host that looks llama.cpp's functions up by name passes the one above by.
void ggml_time_init() {
  const void *caller = __builtin_return_address(0);
  callFor(caller, "ggml_time_init");
  // The first such call may come before the back ends are loaded.
  if (isInLibraryOf(caller, "llama_backend_init") &&
      callFor<size_t>(caller, "ggml_backend_dev_count"))
    start(caller);
}

/// After 0, ggml goes on without the library.
int ggml_backend_score() { return start(__builtin_return_address(0)); }

Registration *ggml_backend_init() {
  if (!start(__builtin_return_address(0)))
    return nullptr;
  static Registration registration{
      api.backend_dev_backend_reg(api.backend_dev_get(0))->apiVersion,
      [](Registration *) { return "moec"; },
      [](Registration *) { return size_t{0}; }};
  return &registration;
}
}
