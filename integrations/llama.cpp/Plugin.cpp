// The two ways in: ggml loads what GGML_BACKEND_PATH names, though only some
// programs ask it to; LD_PRELOAD reaches every program that starts llama.cpp.

#include "Abi.h"
#include "Hooks.h"
#include "Report.h"

#include <cstdlib>

using namespace moe;
using namespace moe::ggml;

static bool start() {
  static const bool isOn = [] {
    const char *value = std::getenv("MOE_DISABLE");
    Status status = value && *value && std::string_view(value) != "0"
                        ? makeError("MOE_DISABLE is set")
                        : loadApi();
    if (!status)
      log("left everything to ggml: " + status.error().message);
    return static_cast<bool>(status);
  }();
  if (isOn)
    hookDevices();
  return isOn;
}

extern "C" {

void llama_backend_init() {
  if (void *stock = findFunction("llama_backend_init"))
    reinterpret_cast<void (*)()>(stock)();
  start();
}

/// After 0, ggml goes on without the library.
int ggml_backend_score() { return start(); }

Registration *ggml_backend_init() {
  if (!start())
    return nullptr;
  static Registration registration{api.traits.apiVersion,
                                   [](Registration *) { return "moec"; },
                                   [](Registration *) { return size_t{0}; }};
  return &registration;
}
}
