#include "moe/Support/MappedFile.h"

#include "moe/Support/FileRoles.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <sstream>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(size))
#endif

namespace moe {

static std::shared_ptr<const uint8_t> adopt(uint8_t *start, size_t size) {
  // Otherwise ASan would allow reads of the last page beyond the file's end.
  size_t slack = -size % sysconf(_SC_PAGESIZE);
  ASAN_POISON_MEMORY_REGION(start + size, slack);
  return {start, [=](uint8_t *) {
            ASAN_UNPOISON_MEMORY_REGION(start + size, slack);
            munmap(start, size);
          }};
}

Result<MappedFile> MappedFile::open(const std::string &path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return makeError("cannot open '", path, "': ", std::strerror(errno));

  struct stat status = {};
  bool isFile = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_t size = isFile ? status.st_size : 0;
  void *address =
      size ? mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0)
           : nullptr;
  // Only shared pages can be pinned in place, but FUSE may have none.
  if (address == MAP_FAILED)
    address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  int mapError = errno;
  close(descriptor);

  if (!isFile)
    return makeError("cannot read '", path, "': it is ",
                     S_ISDIR(status.st_mode) ? "a folder, not a file"
                                             : "not a regular file");
  if (address == MAP_FAILED)
    return makeError("cannot map '", path, "': ", std::strerror(mapError));

  MappedFile file;
  file.size = size;
  if (address)
    file.mapping = adopt(static_cast<uint8_t *>(address), size);
  MOE_TRY(claimInput(path));
  return file;
}

void MappedFile::releasePages() const {
  if (mapping)
    madvise(const_cast<uint8_t *>(mapping.get()), size, MADV_DONTNEED);
}

std::optional<FileMapping> findFileMapping(const void *data) {
  auto address = reinterpret_cast<uintptr_t>(data);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char *rest = nullptr;
    uintptr_t begin = std::strtoull(line.c_str(), &rest, 16);
    uintptr_t end = std::strtoull(rest + 1, &rest, 16);
    if (address < begin || address >= end)
      continue;
    std::string access, offset, device, inode;
    std::istringstream(rest) >> access >> offset >> device >> inode;
    if (inode != "0")
      return FileMapping{.isShared = access.ends_with('s'),
                         .isWritable = access.starts_with("rw")};
  }
  return std::nullopt;
}

} // namespace moe
