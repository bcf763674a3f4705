#include "moe/Support/FileRoles.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <sys/stat.h>
#include <unistd.h>

namespace moe {

namespace fs = std::filesystem;

namespace {
/// A device and an inode, or the path of a file that does not exist yet.
using FileId = std::variant<std::pair<dev_t, ino_t>, std::string>;

struct Roles {
  std::mutex mutex;
  std::map<FileId, std::string> inputs, outputs;
};
} // namespace

static std::optional<Roles> roles;

void trackFileRoles() { roles.emplace(); }

/// Nothing for a device or a pipe, which may have several roles.
static std::optional<FileId> identify(const std::string &path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0)
    return path;
  if (!S_ISREG(status.st_mode))
    return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

static Error wouldReplace(const std::string &output, const std::string &input) {
  return makeError("the output '", output, "' would replace the input '", input,
                   "'");
}

static Status claimCheckpoint(const std::string &folder) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (fs::path extension = entry->path().extension();
        (extension == ".safetensors" || extension == ".json") &&
        entry->is_regular_file(ignored))
      MOE_TRY(claimInput(entry->path()));
  return {};
}

Status claimInput(const std::string &path) {
  std::error_code ignored;
  if (!roles || !fs::exists(path, ignored))
    return {};
  if (fs::is_directory(path, ignored))
    return claimCheckpoint(path);
  std::optional<FileId> id = identify(path);
  if (!id)
    return {};
  std::scoped_lock lock(roles->mutex);
  if (auto output = roles->outputs.find(*id); output != roles->outputs.end())
    return wouldReplace(output->second, path);
  roles->inputs.emplace(*id, path);
  return {};
}

Status checkNotInput(const std::string &output) {
  std::optional<FileId> id = identify(output);
  if (!roles || !id || output == "-")
    return {};
  std::scoped_lock lock(roles->mutex);
  if (auto input = roles->inputs.find(*id); input != roles->inputs.end())
    return wouldReplace(output, input->second);
  return {};
}

Status claimOutput(const std::string &path) {
  if (!roles || path == "-")
    return {};
  MOE_TRY(checkNotInput(path));
  Result<std::string> target = resolveOutput(path);
  MOE_TRY(target);
  std::optional<FileId> id = identify(target->empty() ? path : *target);
  std::scoped_lock lock(roles->mutex);
  if (id && !roles->outputs.emplace(*id, path).second)
    return makeError("'", path, "' is named for two outputs");
  return {};
}

Result<std::string> resolveOutput(const std::string &path) {
  auto cannotWrite = [&](const std::string &reason) {
    return makeError("cannot write '", path, "': ", reason);
  };
  if (path.empty())
    return makeError("an output path is empty");
  if (path == "-")
    return std::string();
  // The kernel's own walk comes first. It refuses loops, and links that another
  // user has planted in a shared folder. A rename would also replace a file
  // that is write-protected.
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT)
    return cannotWrite(std::strerror(errno));
  std::error_code error;
  fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status))
    return cannotWrite("it is a folder");
  if (fs::is_other(status))
    return std::string();

  for (fs::path target = fs::absolute(path, error);;) {
    fs::path folder = fs::canonical(target.parent_path(), error);
    if (error)
      return cannotWrite(error.message());
    // /dev/stdout leads here, and its file may be open for appending.
    if (folder.string().starts_with("/proc/"))
      return std::string();
    target = folder / target.filename();
    fs::path link = fs::read_symlink(target, error);
    if (error)
      return target.string();
    target = folder / link;
  }
}

} // namespace moe
