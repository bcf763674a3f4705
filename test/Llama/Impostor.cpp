// Preloaded, this makes ggml seem to be another version, or to have changed a
// table within its version.

#include <cstdlib>

extern "C" {

const char *ggml_version() { return std::getenv("MOE_TEST_GGML_VERSION"); }

/// As if a slot had been added before it. Only a GPU back end makes it matter.
bool ggml_backend_dev_offload_op(void *device, const void *op) {
  using Slot = bool (*)(void *, const void *);
  Slot slot = static_cast<Slot *>(device)[12];
  return slot && slot(device, op);
}
}
