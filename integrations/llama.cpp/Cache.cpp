// An entry is NAME.ggml.json and the NAME.moe that is compiled from it. Each
// appears whole or not at all, and NAME.lock lets one process do the work.
//
// NAME ends in a digest of the graph and of the build's name. So do the names
// of the graph's weights, which the compiler copies into the artifact beside
// its own build's name. An artifact thus tells what it was made for and by,
// even if it was compiled by hand elsewhere.

#include "Cache.h"

#include "Compiler.h"
#include "Report.h"
#include "moe/Artifact/Artifact.h"
#include "moe/Support/BuildName.h"
#include "moe/Support/MappedFile.h"
#include "moe/Support/OutputFiles.h"
#include "moe/Support/TrustedFile.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace moe::ggml {

namespace fs = std::filesystem;

namespace {
class FileLock {
public:
  /// Where locks do not work, processes only repeat each other's work.
  explicit FileLock(const std::string &path)
      : descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
                        0600)) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
      return;
    log("waiting for the process that holds " + path);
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

static Result<fs::path> findCache() {
  fs::path folder;
  if (const char *chosen = getSetting("MOE_CACHE"))
    folder = chosen;
  else if (const char *caches = getSetting("XDG_CACHE_HOME"))
    folder = fs::path(caches) / "moec";
  else if (const char *home = getSetting("HOME"))
    folder = fs::path(home) / ".cache/moec";
  else
    return makeError("there is no folder for the cache; set MOE_CACHE");
  // So that the compiler takes no path for an option.
  std::error_code error;
  folder = fs::absolute(folder, error);
  fs::path part;
  for (const fs::path &name : folder)
    mkdir((part /= name).c_str(), S_IRWXU);
  if (Status own = checkIsOwn(folder); !own)
    return makeError("the cache is not usable: ", own.error().message,
                     "; set MOE_CACHE to a folder of your own");
  return folder;
}

static Status checkOrigin(const schema::Artifact &artifact,
                          std::string_view digest) {
  if (artifact.producer()->str() != getBuildName())
    return makeError("was made by ", artifact.producer()->str(),
                     ", and the plug-in is ", getBuildName());
  for (const schema::Executable *executable : *artifact.executables()) {
    for (const schema::Layer *layer : *executable->layers()) {
      bool hasDigest = layer->tensors()->size() != 0;
      for (const flatbuffers::String *name : *layer->tensors())
        hasDigest &= name->str().ends_with(digest);
      if (!hasDigest)
        return makeError("was made for another graph");
    }
  }
  if (artifact.max_tokens() < artifactTokens)
    return makeError("was compiled with a smaller --max-tokens");
  return {};
}

static Status openArtifact(const std::string &path, std::string_view digest,
                           const moe_context_options &options,
                           CacheEntry &entry) {
  MOE_TRY(checkIsOwn(path));
  Result<MappedFile> file = MappedFile::open(path);
  MOE_TRY(file);
  Result<Artifact> contents = Artifact::open(file->bytes());
  if (!contents)
    return makeError("'", path, "': ", contents.error().message);
  if (Status origin = checkOrigin(**contents, digest); !origin)
    return makeError("'", path, "' ", origin.error().message);
  MOE_TRY(toStatus(moe_artifact_open_memory(
      file->bytes().data(), file->bytes().size(), entry.artifact.out())));
  entry.contentsHash = std::hash<std::string_view>()(file->text());
  ContextHandle context;
  return toStatus(moe_context_create(entry.artifact, &options, context.out()));
}

/// Whatever the umask is.
static void protect(const std::string &path) {
  std::error_code error;
  fs::permissions(path, fs::perms::group_write | fs::perms::others_write,
                  fs::perm_options::remove, error);
}

Status writeToCache(const std::string &path, const std::string &contents) {
  // A file that is replaced would keep its owner, and a link would be followed.
  std::error_code error;
  fs::remove(path, error);
  MOE_TRY(writeFileAtomically(path, contents));
  protect(path);
  return {};
}

static Status compile(const std::string &graph, const std::string &stem,
                      const char *target, bool offloads) {
  std::string source = stem + ".ggml.json";
  std::string compiled = stem + ".moe";
  if (Status written = writeToCache(source, graph); !written)
    return makeError(written.error().message, "; set MOE_CACHE");

  std::vector<std::string> arguments = {source,
                                        "--target",
                                        target,
                                        "--max-tokens",
                                        std::to_string(artifactTokens),
                                        "-o",
                                        compiled};
  if (offloads)
    arguments.emplace_back("--offload");
  Result<std::string> compiler = findCompiler(arguments);
  MOE_TRY(compiler);
  log("compiling " + compiled);
  std::error_code error;
  fs::remove(compiled, error);
  Status status = runCompiler(*compiler, arguments);
  protect(compiled);
  return status;
}

Status openCachedArtifact(const Pattern &pattern, bool offloads,
                          const moe_context_options &options,
                          CacheEntry &entry) {
  const char *target = nullptr;
  MOE_TRY(toStatus(options.vulkan
                       ? moe_vulkan_target(options.vulkan, &target)
                       : moe_device_target(moe_device(options.device),
                                           options.gpu, &target)));
  Result<fs::path> folder = findCache();
  MOE_TRY(folder);
  std::ostringstream digits;
  digits << (offloads ? "-offload-" : "-") << std::hex
         << std::hash<std::string>()(pattern.toJson(getBuildName()));
  std::string digest = digits.str();
  const std::string &stem = entry.stem = *folder / (target + digest);

  auto open = [&] {
    return openArtifact(stem + ".moe", digest, options, entry);
  };
  if (open())
    return {};
  FileLock lock(stem + ".lock");
  Status found = open();
  if (found)
    return {};
  if (std::error_code error; fs::exists(stem + ".moe", error))
    log("not using a cached artifact: " + found.error().message);
  MOE_TRY(compile(pattern.toJson(digest), stem, target, offloads));
  return open();
}

} // namespace moe::ggml
