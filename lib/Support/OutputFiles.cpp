#include "moe/Support/OutputFiles.h"

#include "moe/Support/FileRoles.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace moe {

static Error cannotWrite(const std::string &path) {
  return makeError("cannot write '", path, "': ", std::strerror(errno));
}

static bool writeAll(int descriptor, std::string_view contents) {
  while (!contents.empty()) {
    ssize_t written = write(descriptor, contents.data(), contents.size());
    if (written >= 0)
      contents.remove_prefix(written);
    else if (errno != EINTR)
      return false;
  }
  return true;
}

/// Reports the failure that `errno` holds, or else one in closing.
static Status finish(int descriptor, bool isWritten, const std::string &path) {
  Status status = isWritten ? Status() : cannotWrite(path);
  if (close(descriptor) != 0 && status)
    return cannotWrite(path);
  return status;
}

/// Creates a file of a fresh name beside `target`.
static int createTemporary(std::filesystem::path target, mode_t mode,
                           std::string &name) {
  static std::atomic<unsigned> counter;
  int descriptor = -1;
  do {
    name = target.replace_filename(".moe-" + std::to_string(getpid()) + "-" +
                                   std::to_string(counter++) + ".tmp");
    descriptor =
        open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (descriptor < 0 && errno == EEXIST);
  return descriptor;
}

/// Opens a private file to those who could use the file at `path`. Where a step
/// is not allowed, the file stays the more private.
static void copyPermissions(const std::string &path, const struct stat &old,
                            int descriptor) {
  bool hasGroup = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                  fchown(descriptor, -1, old.st_gid) == 0;
  constexpr const char *aclName = "system.posix_acl_access";
  std::vector<char> acl(XATTR_SIZE_MAX);
  ssize_t size = getxattr(path.c_str(), aclName, acl.data(), acl.size());
  // The new file may have inherited a list from its folder.
  fremovexattr(descriptor, aclName);
  // With a list, the group's bits bound what the list grants.
  if (hasGroup && size > 0)
    hasGroup = fsetxattr(descriptor, aclName, acl.data(), size, 0) == 0;
  fchmod(descriptor, old.st_mode & (hasGroup ? 0777 : 0707));
}

Status OutputFiles::add(const std::string &path, std::string_view contents) {
  MOE_TRY(checkNotInput(path));
  Result<std::string> target = resolveOutput(path);
  MOE_TRY(target);
  if (target->empty()) {
    streams.push_back({path, std::string(contents)});
    return {};
  }
  if (std::ranges::count(staged, *target, &Staged::path))
    return makeError("'", path, "' is named for two outputs");

  struct stat old = {};
  bool replaces = stat(target->c_str(), &old) == 0;
  auto held = delayInterrupts();
  std::string temporary;
  int descriptor = createTemporary(
      *target, replaces ? old.st_mode & S_IRWXU : 0666, temporary);
  if (descriptor < 0)
    return cannotWrite(path);
  auto removal = std::make_unique<Cleanup>([=] { unlink(temporary.c_str()); });
  held.unlock();

  if (replaces)
    copyPermissions(*target, old, descriptor);
  // Without fsync, a power cut could take both the old contents and the new.
  bool isWritten =
      writeAll(descriptor, contents) && (!replaces || fsync(descriptor) == 0);
  MOE_TRY(finish(descriptor, isWritten, path));
  staged.push_back({temporary, *target, std::move(removal)});
  return {};
}

Status OutputFiles::writeStreams() {
  for (const auto &[path, contents] : std::exchange(streams, {})) {
    int descriptor = path == "-"
                         ? dup(STDOUT_FILENO)
                         : open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (descriptor < 0)
      return cannotWrite(path);
    MOE_TRY(finish(descriptor, writeAll(descriptor, contents), path));
  }
  return {};
}

Status OutputFiles::renameStaged() {
  auto held = delayInterrupts();
  std::vector<std::function<void()>> undo;
  for (const Staged &file : staged) {
    const char *from = file.temporary.c_str(), *to = file.path.c_str();
    // An exchange keeps the old file until all are in place. NFS has none.
    auto exchange = [=] {
      return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0;
    };
    bool isNew = access(to, F_OK) != 0;
    if (!isNew && &file != &staged.back() && exchange()) {
      undo.emplace_back(exchange);
    } else if (std::rename(from, to) != 0) {
      Error error = cannotWrite(file.path);
      for (const std::function<void()> &step : undo)
        step();
      return error;
    } else if (isNew) {
      undo.emplace_back([=] { unlink(to); });
    }
  }
  return {};
}

Status OutputFiles::commit() {
  // A reader that has gone ends the process only once the temporary files have.
  sigset_t brokenPipe, previous;
  sigemptyset(&brokenPipe);
  sigaddset(&brokenPipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &brokenPipe, &previous);
  Status status = writeStreams();
  if (status)
    status = renameStaged();
  staged.clear();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return status;
}

Status writeFileAtomically(const std::string &path, std::string_view contents) {
  OutputFiles files;
  MOE_TRY(files.add(path, contents));
  return files.commit();
}

} // namespace moe
