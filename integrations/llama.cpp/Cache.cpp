// An entry is NAME.ggml.json and the NAME.moe that is compiled from it. Each
// appears whole or not at all, and NAME.lock lets one process do the work.

#include "Cache.h"

#include "Report.h"
#include "moe/Support/MappedFile.h"
#include "moe/Support/OutputFiles.h"

#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <filesystem>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

namespace moe::ggml {

namespace fs = std::filesystem;

static const char *getSetting(const char *name) {
  const char *value = std::getenv(name);
  return value && *value ? value : nullptr;
}

static Result<fs::path> findCache() {
  if (const char *folder = getSetting("MOE_CACHE"))
    return fs::path(folder);
  if (const char *folder = getSetting("XDG_CACHE_HOME"))
    return fs::path(folder) / "moec";
  if (const char *folder = getSetting("HOME"))
    return fs::path(folder) / ".cache/moec";
  return makeError("there is no folder for the cache; set MOE_CACHE");
}

static std::string findCompiler() {
  if (const char *path = getSetting("MOE_COMPILER"))
    return path;
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&findCompiler), &self);
  std::error_code error;
  fs::path sibling =
      fs::canonical(self.dli_fname, error).parent_path() / "../bin/moe-compile";
  return access(sibling.c_str(), X_OK) == 0 ? sibling.lexically_normal()
                                            : "moe-compile";
}

/// FNV-1a, which unlike std::hash is the same in every build.
static std::string hashOf(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : text)
    hash = (hash ^ byte) * 0x100000001b3;
  std::ostringstream digits;
  digits << std::hex << hash;
  return digits.str();
}

static std::string readToEnd(int descriptor) {
  std::string text;
  char piece[4096];
  while (ssize_t count = read(descriptor, piece, sizeof(piece))) {
    if (count > 0)
      text.append(piece, count);
    else if (errno != EINTR)
      break;
  }
  return text;
}

/// The first line that the command prints is the reason for a failure.
static Status run(std::vector<std::string> command) {
  std::vector<char *> arguments;
  std::string line;
  for (std::string &word : command) {
    arguments.push_back(word.data());
    line += (line.empty() ? "" : " ") + word;
  }
  arguments.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return makeError("cannot make a pipe: ", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  pid_t child = 0;
  int error = posix_spawnp(&child, arguments[0], &actions, nullptr,
                           arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output = readToEnd(ends[0]);
  close(ends[0]);
  if (error)
    return makeError("cannot run '", line, "': ", std::strerror(error),
                     "; set MOE_COMPILER, or run it yourself");

  // If the host reaps its children itself, opening the artifact will tell.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0)
    return makeError("'", line,
                     "' failed: ", output.substr(0, output.find('\n')));
  return {};
}

namespace {
class FileLock {
public:
  /// Where locks do not work, processes only repeat each other's work.
  explicit FileLock(const std::string &path)
      : descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    while (flock(descriptor, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  FileLock(const FileLock &) = delete;
  FileLock &operator=(const FileLock &) = delete;
  ~FileLock() { close(descriptor); }

private:
  int descriptor;
};
} // namespace

Status openCachedArtifact(const std::string &graph,
                          const moe_context_options &options,
                          ArtifactHandle &artifact) {
  const char *target = nullptr;
  MOE_TRY(toStatus(moe_device_target(static_cast<moe_device>(options.device),
                                     options.gpu, &target)));
  Result<fs::path> folder = findCache();
  MOE_TRY(folder);
  std::string stem =
      *folder / (target + ("-" + hashOf("moec " MOE_VERSION + graph)));
  std::string source = stem + ".ggml.json";
  std::string compiled = stem + ".moe";

  auto tryOpen = [&]() -> Status {
    Result<MappedFile> stored = MappedFile::open(source);
    if (!stored || stored->text() != graph)
      return makeError("'", source, "' holds another graph");
    MOE_TRY(toStatus(moe_artifact_open(compiled.c_str(), artifact.out())));
    ContextHandle context;
    return toStatus(moe_context_create(artifact, &options, context.out()));
  };
  if (tryOpen())
    return {};

  std::error_code error;
  fs::create_directories(*folder, error);
  FileLock lock(stem + ".lock");
  if (tryOpen())
    return {};
  fs::remove(compiled, error);
  if (Status written = writeFileAtomically(source, graph); !written)
    return makeError(written.error().message, "; set MOE_CACHE");
  log("compiling " + compiled);
  MOE_TRY(run({findCompiler(), source, "--target", target, "--max-tokens",
               std::to_string(artifactTokens), "-o", compiled}));
  return tryOpen();
}

} // namespace moe::ggml
