#include "moe/Support/MappedFile.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace moe {

Result<MappedFile> MappedFile::open(const std::string &path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return makeError("cannot open '", path, "': ", std::strerror(errno));

  struct stat status = {};
  bool isFile = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_t size = isFile ? status.st_size : 0;
  void *address =
      size ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
           : nullptr;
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
    file.mapping.reset(static_cast<uint8_t *>(address),
                       [size](uint8_t *start) { munmap(start, size); });
  return file;
}

void MappedFile::releasePages() const {
  if (mapping)
    madvise(const_cast<uint8_t *>(mapping.get()), size, MADV_DONTNEED);
}

} // namespace moe
