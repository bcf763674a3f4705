#include "ModelFile.h"

#include "Model/GgufFile.h"
#include "Pattern.h"

#include <algorithm>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sys/stat.h>
#include <unistd.h>

namespace moe::ggml {

namespace fs = std::filesystem;

/// Differs for another file, and for the same one after a write.
using Identity = std::array<uint64_t, 5>;
using Paths = std::map<Identity, std::string>;

static Identity identify(const std::string &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return {};
  return {status.st_dev, status.st_ino, uint64_t(status.st_size),
          uint64_t(status.st_mtim.tv_sec), uint64_t(status.st_mtim.tv_nsec)};
}

/// Holds the file open, so that it may be deleted or replaced.
class ModelFile {
public:
  ModelFile(const std::string &path, const Identity &identity)
      : path(path), identity(identity),
        descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    Result<MappedFile> mapped = MappedFile::open(link());
    if (!mapped || !isUnchanged())
      return;
    mapping = *mapped;
    if (Result<GgufFile> parsed = GgufFile::parse(mapping.bytes()))
      tensors = std::move(parsed->tensors);
  }
  ModelFile(const ModelFile &) = delete;
  ModelFile &operator=(const ModelFile &) = delete;
  ~ModelFile() { close(descriptor); }

  bool isUnchanged() const { return identify(link()) == identity; }

  std::string path;
  MappedFile mapping;
  std::vector<ModelTensor> tensors;

private:
  std::string link() const {
    return "/proc/self/fd/" + std::to_string(descriptor);
  }

  Identity identity;
  int descriptor;
};

namespace {
struct Registry {
  std::mutex mutex;
  std::map<const Tensor *, Paths> openWhileLoading;
  std::map<Identity, std::weak_ptr<ModelFile>> files;
};
} // namespace

/// Never destroyed: a host may free its model from a static destructor.
static Registry &registry = *new Registry;

void Original::noteLoading(const Tensor *tensor) {
  Paths paths;
  std::error_code error;
  for (fs::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error))
    if (Identity identity = identify(entry->path()); identity != Identity())
      paths[identity] = fs::read_symlink(entry->path(), error);
  std::lock_guard lock(registry.mutex);
  registry.openWhileLoading[tensor] = std::move(paths);
}

/// Compares pieces from all over the tensor.
static bool resembles(const Tensor *tensor, const ModelTensor &stored) {
  constexpr size_t pieces = 16;
  size_t size = api.nbytes(tensor);
  if (stored.name != tensor->name || stored.data.size() != size ||
      stored.typeName != toLower(api.type_name(tensor->type)))
    return false;
  std::vector<uint8_t> piece(std::min<size_t>(size, 4096));
  for (size_t i = 0; i < pieces; ++i) {
    size_t offset = (size - piece.size()) * i / (pieces - 1);
    api.backend_tensor_get(tensor, piece.data(), offset, piece.size());
    if (!std::equal(piece.begin(), piece.end(), stored.data.data() + offset))
      return false;
  }
  return true;
}

Result<Original> Original::of(const Tensor *tensor) {
  std::lock_guard lock(registry.mutex);
  std::vector<Original> found;
  for (const auto &[identity, path] : registry.openWhileLoading[tensor]) {
    Original candidate;
    candidate.file = registry.files[identity].lock();
    if (!candidate.file)
      registry.files[identity] = candidate.file =
          std::make_shared<ModelFile>(path, identity);
    if (!candidate.file->isUnchanged())
      continue;
    for (const ModelTensor &stored : candidate.file->tensors) {
      if (!resembles(tensor, stored))
        continue;
      candidate.bytes = {stored.data.data(), stored.data.size()};
      found.push_back(candidate);
    }
    candidate.releasePages();
  }
  if (found.empty() || !std::ranges::all_of(found, [&](const Original &other) {
        return &other == &found[0] ||
               std::ranges::equal(other.bytes, found[0].bytes);
      }))
    return makeError("the model's file is gone, changed or unknown, so a "
                     "repacking could not be undone");
  return found[0];
}

Result<std::span<const uint8_t>> Original::read() const {
  if (!file->isUnchanged())
    return makeError("'", file->path, "' has changed; load the model again");
  return bytes;
}

void Original::releasePages() const { file->mapping.releasePages(); }

bool isMappedFromFile(const void *data) {
  auto address = reinterpret_cast<uintptr_t>(data);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char *rest = nullptr;
    uintptr_t begin = std::strtoull(line.c_str(), &rest, 16);
    uintptr_t end = std::strtoull(rest + 1, &rest, 16);
    if (begin <= address && address < end)
      return std::string_view(rest).starts_with(" r--s");
  }
  return false;
}

} // namespace moe::ggml
