#include "gpu/Library.h"

#include "moe/Support/TrustedFile.h"

#include <dlfcn.h>
#include <unistd.h>
#include <vector>

using namespace moe;

using Folders = std::vector<std::string>;

/// Where `dlopen` looks when it is called from here, but for ld.so.cache. An
/// empty entry of LD_LIBRARY_PATH is listed as ".".
static Folders listSearchedFolders() {
  Dl_info unused;
  void *self = nullptr;
  Dl_serinfo sizes;
  if (!dladdr1(reinterpret_cast<void *>(&listSearchedFolders), &unused, &self,
               RTLD_DL_LINKMAP) ||
      dlinfo(self, RTLD_DI_SERINFOSIZE, &sizes) != 0)
    return {};
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(self, RTLD_DI_SERINFO, room.data()) != 0)
    return {};
  Folders folders;
  const Dl_serpath *entries = room.front().dls_serpath;
  for (unsigned i = 0; i < sizes.dls_cnt; ++i)
    folders.emplace_back(entries[i].dls_name);
  return folders;
}

namespace {

class Search {
public:
  /// The loader's own search, which also has its cache, is used unless it could
  /// reach a refused copy.
  void *onLibraryPath(const char *name) {
    std::vector<std::string> copies;
    bool allAreTrusted = true;
    for (const std::string &folder : searched)
      if (Result<std::string> copy = find(folder, name); !copy)
        allAreTrusted = false;
      else if (!copy->empty())
        copies.push_back(*copy);
    if (allAreTrusted)
      return load(name);
    for (const std::string &copy : copies)
      if (void *library = load(copy))
        return library;
    return nullptr;
  }

  void *inFolder(const std::string &folder, const char *name) {
    Result<std::string> copy = find(folder, name);
    return copy && !copy->empty() ? load(*copy) : nullptr;
  }

  /// The first reason why a copy that is there was not loaded.
  std::string fault;

private:
  /// Empty if there is no such file.
  Result<std::string> find(const std::string &folder, const char *name) {
    if (access((folder + "/" + name).c_str(), F_OK) != 0)
      return std::string();
    Result<std::string> copy = findTrustedFile(folder, name);
    if (!copy && fault.empty())
      fault = copy.error().message;
    return copy;
  }

  void *load(const std::string &path) {
    if (void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL))
      return library;
    std::string message = dlerror();
    if (fault.empty() && !message.starts_with(path + ": cannot open"))
      fault = message;
    return nullptr;
  }

  Folders searched = listSearchedFolders();
};

} // namespace

Result<void *> gpu::openLibrary(std::span<const char *const> names,
                                const std::string &lastFolder) {
  // The caller's streams are valid only in the copy that made them, and PyTorch
  // brings its own HIP.
  for (const char *name : names)
    if (void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD))
      return library;
  Search search;
  for (const char *name : names)
    if (void *library = search.onLibraryPath(name))
      return library;
  if (!lastFolder.empty())
    for (const char *name : names)
      if (void *library = search.inFolder(lastFolder, name))
        return library;
  if (!search.fault.empty())
    return Error{search.fault};
  return nullptr;
}
