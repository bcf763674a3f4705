#ifndef MOE_RUNTIME_CPU_SHAREDOBJECT_H
#define MOE_RUNTIME_CPU_SHAREDOBJECT_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <span>

namespace moe::cpu {

/// A shared object loaded from memory, with no file on any disk.
class SharedObject {
public:
  SharedObject() = default;
  SharedObject(const SharedObject &) = delete;
  SharedObject &operator=(const SharedObject &) = delete;
  ~SharedObject();

  Status load(std::span<const uint8_t> image);
  /// Null if there is no such symbol.
  void *find(const char *symbol) const;

private:
  int file = -1;
  void *handle = nullptr;
};

} // namespace moe::cpu

#endif // MOE_RUNTIME_CPU_SHAREDOBJECT_H
