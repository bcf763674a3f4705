#include "cpu/SharedObject.h"

#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace moe;
using cpu::SharedObject;

static Error loadError(const char *reason) {
  return makeError("cannot load the artifact's CPU code: ", reason);
}

Status SharedObject::load(std::span<const uint8_t> image) {
  file = memfd_create("moe-kernels", MFD_CLOEXEC);
  if (file < 0)
    return loadError(std::strerror(errno));
  while (!image.empty()) {
    ssize_t written = write(file, image.data(), image.size());
    if (written >= 0)
      image = image.subspan(written);
    else if (errno != EINTR)
      return loadError(std::strerror(errno));
  }
  std::string path = "/proc/self/fd/" + std::to_string(file);
  // The loader knows an object by its path, and other code in this process may
  // have loaded one from a descriptor with this number and then closed it.
  while (void *stale = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
    dlclose(stale);
    path.insert(0, "/.");
  }
  handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return loadError(dlerror());
  return {};
}

void *SharedObject::find(const char *symbol) const {
  return dlsym(handle, symbol);
}

SharedObject::~SharedObject() {
  if (handle)
    dlclose(handle);
  if (file >= 0)
    close(file);
}
