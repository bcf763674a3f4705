#ifndef MOE_SUPPORT_MAPPEDFILE_H
#define MOE_SUPPORT_MAPPEDFILE_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace moe {

/// A read-only file in memory. Pages are read when first touched. Copies share
/// one mapping.
class MappedFile {
public:
  static Result<MappedFile> open(const std::string &path);

  std::span<const uint8_t> bytes() const { return {mapping.get(), size}; }
  std::string_view text() const {
    return {reinterpret_cast<const char *>(mapping.get()), size};
  }

  /// Gives up the pages that were read. They are read again when touched.
  void releasePages() const;

private:
  std::shared_ptr<const uint8_t> mapping;
  size_t size = 0;
};

struct FileMapping {
  bool isShared;
  bool isWritable;
};

/// Empty unless the address lies in a mapped file.
std::optional<FileMapping> findFileMapping(const void *data);

} // namespace moe

#endif // MOE_SUPPORT_MAPPEDFILE_H
