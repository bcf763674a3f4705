#include "moe/Emit/RunTool.h"

#include "moe/Support/Interrupt.h"
#include "moe/Support/OutputFiles.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;
namespace fs = llvm::sys::fs;

static std::string readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

/// Only its owner can enter it. LLVM's own are open to the group, and take a %
/// in TMPDIR for a placeholder.
static std::error_code makePrivateFolder(SmallString<128> &path) {
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, path);
  llvm::sys::path::append(path, "moec-XXXXXX");
  std::string pattern(path);
  if (!mkdtemp(pattern.data()))
    return llvm::errnoAsErrorCode();
  path = pattern;
  return {};
}

static std::vector<char *> toCStrings(std::vector<std::string> &strings) {
  std::vector<char *> pointers(strings.size() + 1);
  llvm::transform(strings, pointers.begin(),
                  [](std::string &text) { return text.data(); });
  return pointers;
}

/// Follows `fork`, so it takes no lock. posix_spawn cannot change the folder
/// before glibc 2.29.
[[noreturn]] static void becomeTool(const char *folder, char **command,
                                    char **environment) {
  constexpr StringRef problem = "it does not start";
  if (chdir(folder) == 0) {
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(open("log", O_WRONLY | O_CREAT, 0600), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    execve(command[0], command, environment);
    std::ignore = write(STDERR_FILENO, problem.data(), problem.size());
  }
  _exit(127);
}

/// Runs `command` inside `folder`, so that no path it is given holds the user's
/// text: lld too takes a % for a placeholder. What it prints goes to "log".
static moe::Status execute(std::vector<std::string> command,
                           const std::string &folder) {
  std::vector<std::string> environment{"TMPDIR=."};
  for (char **variable = environ; *variable; ++variable)
    if (!StringRef(*variable).starts_with("TMPDIR="))
      environment.emplace_back(*variable);
  std::vector<char *> words = toCStrings(command);
  std::vector<char *> variables = toCStrings(environment);

  auto held = moe::delayInterrupts();
  pid_t child = fork();
  if (child < 0)
    return moe::makeError(std::strerror(errno));
  if (child == 0)
    becomeTool(folder.c_str(), words.data(), variables.data());
  // It must have stopped writing before its folder is removed.
  moe::Cleanup stop([&] {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  });
  held.unlock();
  int status = 0;
  llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0);
  stop.cancel();
  if (WIFSIGNALED(status))
    return moe::makeError(strsignal(WTERMSIG(status)), ". ");
  return status == 0 ? moe::Status() : moe::Error{};
}

FailureOr<std::string> moe::runTool(Location location, StringRef tool,
                                    ArrayRef<StringRef> arguments,
                                    StringRef input, StringRef inputSuffix,
                                    std::string *log) {
  SmallString<128> directory;
  auto held = delayInterrupts();
  if (std::error_code problem = makePrivateFolder(directory))
    return emitError(location)
           << "cannot make a temporary folder: " << problem.message()
           << "; check TMPDIR";
  Cleanup removal([&] { std::ignore = fs::remove_directories(directory); });
  inputSuffix.consume_front(".");
  std::string folder(directory), inputName = "kernels." + inputSuffix.str();
  if (Status written = writeFileAtomically(folder + "/" + inputName, input);
      !written)
    return emitError(location) << written.error().message << "; check TMPDIR";
  held.unlock();

  SmallString<128> program = tool;
  std::ignore = fs::make_absolute(program);
  std::vector<std::string> command{std::string(program)};
  for (StringRef argument : arguments)
    command.emplace_back(argument);
  command.insert(command.end(), {inputName, "-o", "output"});
  Status ran = execute(command, folder);
  std::string printed = readFile(folder + "/log");
  std::string output = readFile(folder + "/output");
  if (!ran || output.empty())
    return emitError(location)
           << tool << " failed: " << (ran ? "" : ran.error().message)
           << printed;
  if (log)
    *log = printed;
  return output;
}
