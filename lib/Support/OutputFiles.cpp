#include "moe/Support/OutputFiles.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <unistd.h>

namespace moe {

namespace fs = std::filesystem;

static Error cannotWrite(const std::string &path) {
  return makeError("cannot write '", path, "': ", std::strerror(errno));
}

static Status writeAndClose(int descriptor, const std::string &path,
                            std::string_view contents) {
  if (descriptor < 0)
    return cannotWrite(path);
  while (!contents.empty()) {
    ssize_t written = write(descriptor, contents.data(), contents.size());
    if (written >= 0) {
      contents.remove_prefix(written);
    } else if (errno != EINTR) {
      Error error = cannotWrite(path);
      close(descriptor);
      return error;
    }
  }
  if (close(descriptor) != 0)
    return cannotWrite(path);
  return {};
}

/// Creates a file of a fresh name beside `target`.
static int createTemporary(const fs::path &target, std::string &name) {
  static std::atomic<unsigned> counter;
  int descriptor = -1;
  do {
    name = target.parent_path() / (".moe-" + std::to_string(getpid()) + "-" +
                                   std::to_string(counter++) + ".tmp");
    descriptor =
        open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  return descriptor;
}

OutputFiles::~OutputFiles() {
  for (const Staged &file : staged)
    unlink(file.temporary.c_str());
}

Status OutputFiles::add(const std::string &path, std::string_view contents) {
  if (path.empty())
    return makeError("an output path is empty");
  std::error_code error;
  fs::file_status status = fs::status(path, error);
  if (path == "-" || fs::is_other(status)) {
    streams.push_back({path, std::string(contents)});
    return {};
  }
  if (fs::is_directory(status))
    return makeError("cannot write '", path, "': it is a folder");

  // Resolving links makes the rename replace the file, and not a link to it.
  fs::path target = fs::absolute(path, error);
  if (!error)
    target = fs::weakly_canonical(target, error);
  if (error)
    return makeError("cannot write '", path, "': ", error.message());
  if (std::ranges::count(staged, target.string(), &Staged::path))
    return makeError("'", path, "' is named for two outputs");

  std::string temporary;
  int descriptor = createTemporary(target, temporary);
  if (descriptor < 0)
    return cannotWrite(path);
  if (Status written = writeAndClose(descriptor, path, contents); !written) {
    unlink(temporary.c_str());
    return written;
  }
  staged.push_back({temporary, target});
  return {};
}

Status OutputFiles::commit() {
  for (const Stream &stream : std::exchange(streams, {})) {
    int descriptor = stream.path == "-"
                         ? dup(STDOUT_FILENO)
                         : open(stream.path.c_str(), O_WRONLY | O_CLOEXEC);
    MOE_TRY(writeAndClose(descriptor, stream.path, stream.contents));
  }
  for (size_t i = 0; i < staged.size(); ++i) {
    if (std::rename(staged[i].temporary.c_str(), staged[i].path.c_str()) == 0)
      continue;
    Error error = cannotWrite(staged[i].path);
    for (size_t renamed = 0; renamed < i; ++renamed)
      unlink(staged[renamed].path.c_str());
    return error;
  }
  staged.clear();
  return {};
}

Status writeFileAtomically(const std::string &path, std::string_view contents) {
  OutputFiles files;
  MOE_TRY(files.add(path, contents));
  return files.commit();
}

/// Shards' names differ only in the digits that the first has as 00001.
static bool isLaterShard(std::string name, const std::string &first) {
  constexpr std::string_view number = "-00001-of-";
  size_t at = first.rfind(number);
  return at != std::string::npos && name.size() == first.size() &&
         name.replace(at, number.size(), number) == first;
}

Status checkNotInput(const std::string &output, const std::string &input) {
  std::error_code ignored;
  if (fs::equivalent(output, input, ignored))
    return makeError("the output '", output, "' would replace the input");
  fs::path name = fs::path(output).filename();
  bool isOfCheckpoint =
      (name.extension() == ".safetensors" || name.extension() == ".json") &&
      fs::equivalent(output, input / name, ignored);
  bool isShard =
      isLaterShard(name, fs::path(input).filename()) &&
      fs::equivalent(output, fs::path(input).replace_filename(name), ignored);
  if (isOfCheckpoint || isShard)
    return makeError("the output '", output, "' would replace a file of the ",
                     "input");
  return {};
}

} // namespace moe
