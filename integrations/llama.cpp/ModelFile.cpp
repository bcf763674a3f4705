#include "ModelFile.h"

#include "Model/GgufFile.h"
#include "Pattern.h"

#include <algorithm>
#include <fcntl.h>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <sys/stat.h>
#include <unistd.h>

namespace moe::ggml {

namespace fs = std::filesystem;

/// Differs for another file, and for the same one after a write.
using Identity = std::array<uint64_t, 5>;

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
  ModelFile(const fs::path &hostsLink, const Identity &identity)
      : identity(identity),
        descriptor(open(hostsLink.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    std::error_code error;
    path = fs::read_symlink(hostsLink, error);
    Result<MappedFile> mapped = MappedFile::open(link());
    if (!mapped || !isUnchanged())
      return;
    mapping = *mapped;
    if (Result<GgufFile> parsed = GgufFile::parse(mapping.bytes()))
      tensors = std::move(parsed->tensors);
    mapping.releasePages();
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

/// Asks through the host's descriptor: closing another would drop its locks.
static bool mayBeGguf(int descriptor) {
  std::array<char, 4> magic{};
  if (pread(descriptor, magic.data(), magic.size(), 0) < 0)
    return errno == EINVAL; // Direct I/O takes only whole blocks.
  return std::string_view(magic.data(), magic.size()) == "GGUF";
}

static std::set<std::shared_ptr<ModelFile>> listOpenFiles() {
  static std::mutex mutex;
  // Never destroyed: a host may load a model while the process ends.
  static auto &known = *new std::map<Identity, std::weak_ptr<ModelFile>>;
  std::lock_guard lock(mutex);
  std::erase_if(known, [](auto &entry) { return entry.second.expired(); });

  std::set<std::shared_ptr<ModelFile>> files;
  std::error_code error;
  for (fs::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    Identity identity = identify(entry->path());
    if (identity == Identity() ||
        !mayBeGguf(std::stoi(entry->path().filename())))
      continue;
    std::shared_ptr<ModelFile> file = known[identity].lock();
    if (!file)
      known[identity] = file =
          std::make_shared<ModelFile>(entry->path(), identity);
    files.insert(file);
  }
  return files;
}

std::vector<Original> Original::findCandidates(const Tensor *tensor) {
  std::vector<Original> candidates;
  for (const std::shared_ptr<ModelFile> &file : listOpenFiles()) {
    for (const ModelTensor &stored : file->tensors) {
      if (stored.name != tensor->name ||
          stored.data.size() != api.nbytes(tensor) ||
          stored.typeName != toLower(api.type_name(tensor->type)))
        continue;
      Original &candidate = candidates.emplace_back();
      candidate.file = file;
      candidate.bytes = {stored.data.data(), stored.data.size()};
    }
  }
  return candidates;
}

uint64_t Original::measureOpenFiles() {
  uint64_t bytes = 0;
  for (const std::shared_ptr<ModelFile> &file : listOpenFiles())
    bytes += file->mapping.bytes().size();
  return bytes;
}

/// Compares pieces from all over the tensor.
static bool resembles(std::span<const uint8_t> stored,
                      const Original::Reader &read) {
  constexpr size_t pieces = 16;
  std::vector<uint8_t> piece(std::min<size_t>(stored.size(), 4096));
  for (size_t i = 0; i < pieces; ++i) {
    size_t offset = (stored.size() - piece.size()) * i / (pieces - 1);
    read(piece, offset);
    if (!std::ranges::equal(piece, stored.subspan(offset, piece.size())))
      return false;
  }
  return true;
}

Result<Original> Original::choose(std::span<const Original> candidates,
                                  const Reader &read) {
  Original found;
  bool isAmbiguous = false;
  for (const Original &candidate : candidates) {
    if (candidate.file->isUnchanged() && resembles(candidate.bytes, read)) {
      isAmbiguous |= found && !std::ranges::equal(found.bytes, candidate.bytes);
      found = candidate;
    }
  }
  for (const Original &candidate : candidates)
    candidate.releasePages();
  if (!found || isAmbiguous)
    return makeError("the model's file has changed or is unknown, so a "
                     "repacking could not be undone");
  return found;
}

Result<std::span<const uint8_t>> Original::read() const {
  if (!file->isUnchanged())
    return makeError("'", file->path, "' has changed; load the model again");
  return bytes;
}

void Original::releasePages() const { file->mapping.releasePages(); }

} // namespace moe::ggml
