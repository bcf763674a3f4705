#include "Compiler.h"

#include "moe/Support/TrustedFile.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <filesystem>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace moe::ggml {

namespace fs = std::filesystem;

const char *getSetting(const char *name) {
  const char *value = std::getenv(name);
  return value && *value ? value : nullptr;
}

bool isSwitchedOn(const char *name) {
  return getSetting(name) && std::string_view(getSetting(name)) != "0";
}

static std::string quoteForShell(const std::string &word) {
  auto isPlain = [](char letter) {
    return std::string_view("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWX"
                            "YZ0123456789_-+./")
               .find(letter) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, isPlain))
    return word;
  std::string quoted = "'";
  for (char letter : word)
    quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

static std::string formatCommand(const std::string &program,
                                 const std::vector<std::string> &arguments) {
  std::string line = quoteForShell(program);
  for (const std::string &word : arguments)
    line += ' ' + quoteForShell(word);
  return line;
}

static bool isProgram(const fs::path &path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

static Result<std::string> findProgram(const fs::path &name) {
  std::vector<fs::path> candidates;
  std::error_code error;
  std::istringstream folders(getSetting("PATH") ? getSetting("PATH") : "");
  if (name.has_parent_path())
    candidates.push_back(fs::absolute(name, error));
  else
    for (std::string folder; getline(folders, folder, ':');)
      candidates.push_back(folder / name);

  Result<std::string> found =
      makeError("there is no program '", name.string(), "'");
  for (const fs::path &path : candidates)
    if (!found && isProgram(path))
      found = findTrustedFile(path.parent_path(), path.filename());
  return found;
}

Result<std::string> findCompiler(const std::vector<std::string> &arguments) {
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&findCompiler), &self);
  std::error_code error;
  fs::path sibling =
      fs::canonical(self.dli_fname, error).parent_path().parent_path() /
      "bin/moe-compile";
  const char *chosen = getSetting("MOE_COMPILER");
  Result<std::string> path = findProgram(chosen               ? chosen
                                         : isProgram(sibling) ? sibling
                                                              : "moe-compile");
  if (!path)
    return makeError("cannot run the compiler: ", path.error().message,
                     "; set MOE_COMPILER, or run: ",
                     formatCommand("moe-compile", arguments));
  return path;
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

static std::string describeFailure(int status, const std::string &output) {
  if (WIFSIGNALED(status))
    return "was stopped by signal " + std::to_string(WTERMSIG(status)) + " (" +
           strsignal(WTERMSIG(status)) + ")";
  // Warnings may come first.
  size_t start = output.rfind('\n', output.find("error: "));
  start = output.find("error: ") == std::string::npos ? 0 : start + 1;
  std::string line = output.substr(start, output.find('\n', start) - start);
  return "exited with status " + std::to_string(WEXITSTATUS(status)) +
         (line.empty() ? "" : ": " + line);
}

Status runCompiler(const std::string &compiler,
                   std::vector<std::string> arguments) {
  std::vector<char *> words = {const_cast<char *>(compiler.c_str())};
  for (std::string &word : arguments)
    words.push_back(word.data());
  words.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return makeError("cannot make a pipe: ", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  pid_t child = 0;
  int error =
      posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output = readToEnd(ends[0]);
  close(ends[0]);

  // If the host reaps its children itself, opening the artifact will tell.
  int status = 0;
  while (!error && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!error && status == 0)
    return {};
  return makeError("the compiler ",
                   error ? "did not start: " + std::string(std::strerror(error))
                         : describeFailure(status, output),
                   "; the command was: ", formatCommand(compiler, arguments));
}

} // namespace moe::ggml
