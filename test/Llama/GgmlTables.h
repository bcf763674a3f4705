// The tables that a back end of ggml fills in. No installed header has them.
// They are declared apart from the plug-in's, so as not to share its mistakes.

#ifndef MOE_TEST_LLAMA_GGMLTABLES_H
#define MOE_TEST_LLAMA_GGMLTABLES_H

#include <ggml-backend.h>

/// Newer versions have more slots before the type and the context.
struct ggml_backend_buffer {
  void (*free)(ggml_backend_buffer_t);
  void *(*getBase)(ggml_backend_buffer_t);
  void *initTensor;
  void (*fill)(ggml_backend_buffer_t, ggml_tensor *, uint8_t, size_t, size_t);
  void (*write)(ggml_backend_buffer_t, ggml_tensor *, const void *, size_t,
                size_t);
  void (*read)(ggml_backend_buffer_t, const ggml_tensor *, void *, size_t,
               size_t);
  void *writeRows, *readRows, *copy;
  void (*clear)(ggml_backend_buffer_t, uint8_t);
};

struct ggml_backend_buffer_type {
  const char *(*getName)(ggml_backend_buffer_type_t);
  ggml_backend_buffer_t (*allocate)(ggml_backend_buffer_type_t, size_t);
  /// What these are differs between versions.
  void *slots[8];
};

struct ggml_backend {
  ggml_guid_t guid;
  const char *(*getName)(ggml_backend_t);
  void (*free)(ggml_backend_t);
  void (*write)(ggml_backend_t, ggml_tensor *, const void *, size_t, size_t);
  void (*read)(ggml_backend_t, const ggml_tensor *, void *, size_t, size_t);
  void *writeRows, *readRows, *copy;
  void (*synchronize)(ggml_backend_t);
  void *plans[4];
  ggml_status (*compute)(ggml_backend_t, ggml_cgraph *);
  void (*recordEvent)(ggml_backend_t, ggml_backend_event_t);
  void (*awaitEvent)(ggml_backend_t, ggml_backend_event_t);
  void *optimize;
  ggml_backend_dev_t device;
  void *context;
};

struct ggml_backend_event {
  ggml_backend_dev_t device;
  void *context;
};

struct ggml_backend_device {
  const char *(*getName)(ggml_backend_dev_t);
  const char *(*getDescription)(ggml_backend_dev_t);
  void (*getMemory)(ggml_backend_dev_t, size_t *, size_t *);
  enum ggml_backend_dev_type (*getKind)(ggml_backend_dev_t);
  void (*getProperties)(ggml_backend_dev_t, ggml_backend_dev_props *);
  ggml_backend_t (*createBackend)(ggml_backend_dev_t, const char *);
  ggml_backend_buffer_type_t (*getBufferType)(ggml_backend_dev_t);
  ggml_backend_buffer_type_t (*getHostBufferType)(ggml_backend_dev_t);
  void *wrapMemory;
  bool (*supportsOp)(ggml_backend_dev_t, const ggml_tensor *);
  bool (*supportsBufferType)(ggml_backend_dev_t, ggml_backend_buffer_type_t);
  bool (*offloadsOp)(ggml_backend_dev_t, const ggml_tensor *);
  ggml_backend_event_t (*createEvent)(ggml_backend_dev_t);
  void (*freeEvent)(ggml_backend_dev_t, ggml_backend_event_t);
  void (*awaitEvent)(ggml_backend_dev_t, ggml_backend_event_t);
  ggml_backend_reg_t registration;
  void *context;
};

struct ggml_backend_reg {
  int apiVersion;
  const char *(*getName)(ggml_backend_reg_t);
  size_t (*countDevices)(ggml_backend_reg_t);
  ggml_backend_dev_t (*getDevice)(ggml_backend_reg_t, size_t);
  void *findFunction;
  void *context;
};

#endif // MOE_TEST_LLAMA_GGMLTABLES_H
