#include "Trial.h"

#include "Launch.h"
#include "moe/Support/Progress.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <iostream>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace moe {

using namespace std::chrono_literals;

/// The loader starts the probe before any of the program's own code.
constexpr auto patienceForProbe = 10s;
/// Enough to load and measure the largest models from a slow disk.
constexpr auto patienceForProgram = 60min;
constexpr size_t shownLines = 6;
constexpr size_t progressColumns = 79;
constexpr std::string_view refusalPrefix = "left everything to ggml: ";

namespace {

/// It has a path for the user's other processes, and leaves nothing behind.
class MemoryFile {
public:
  MemoryFile() = default;
  MemoryFile(const MemoryFile &) = delete;
  ~MemoryFile() { close(descriptor); }

  std::string read() const {
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    return contents.str();
  }

  std::vector<std::string> readLines() const {
    std::vector<std::string> lines;
    std::istringstream text(read());
    for (std::string line; getline(text, line);)
      lines.push_back(line);
    return lines;
  }

  const int descriptor = memfd_create("moec-check", MFD_CLOEXEC);
  const std::string path =
      "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(descriptor);
};

} // namespace

static Result<pid_t> startProgram(char *const *command,
                                  const Variables &variables, int output) {
  std::cout.flush();
  pid_t child = fork();
  if (child < 0)
    return makeError("cannot start a process: ", std::strerror(errno));
  if (child > 0)
    return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  std::cerr << becomeProgram(command, variables).message << '\n';
  _exit(127);
}

static void readMessages(Trial &trial, const MemoryFile &log) {
  for (const std::string &line : log.readLines()) {
    if (line.starts_with(refusalPrefix))
      trial.refusal = line.substr(refusalPrefix.size());
    else if (!std::ranges::count(trial.messages, line))
      trial.messages.push_back(line);
  }
}

static std::string describeFailure(int status, const MemoryFile &output) {
  if (status == 0)
    return "";
  std::string text =
      WIFSIGNALED(status)
          ? std::string("was stopped by a signal: ") +
                strsignal(WTERMSIG(status))
          : "ended with status " + std::to_string(WEXITSTATUS(status));
  std::vector<std::string> lines = output.readLines();
  for (size_t i = lines.size() - std::min(lines.size(), shownLines);
       i < lines.size(); ++i)
    text += "\n    " + lines[i];
  return text;
}

static void readResult(Trial &trial, const std::string &bytes) {
  probe::Measurement header{};
  if (bytes.size() < sizeof header)
    return;
  std::memcpy(&header, bytes.data(), sizeof header);
  size_t count = size_t(header.generatedTokens) * header.vocabulary;
  if (count == 0 || bytes.size() != sizeof header + count * sizeof(float))
    return;
  trial.measurement = header;
  trial.logits.resize(count);
  std::memcpy(trial.logits.data(), &bytes[sizeof header],
              count * sizeof(float));
}

Result<Trial> Trial::run(char *const *command, bool withPlugin) {
  MemoryFile output, log, greetings, result;
  if (result.descriptor < 0)
    return makeError("cannot make a file in memory: ", std::strerror(errno));
  Variables variables = {{probe::greetingVariable, greetings.path},
                         {probe::resultVariable, result.path},
                         {"MOE_LOG", log.path}};
  MOE_TRY(addPreload(variables, probeLibrary));
  if (withPlugin)
    MOE_TRY(addPreload(variables, pluginLibrary));
  else // The user's environment may load it too.
    variables["MOE_DISABLE"] = "1";
  Result<pid_t> child = startProgram(command, variables, output.descriptor);
  MOE_TRY(child);

  Trial trial;
  auto start = std::chrono::steady_clock::now();
  for (bool isRunning = true; isRunning;) {
    std::this_thread::sleep_for(50ms);
    int status = 0;
    isRunning = waitpid(*child, &status, WNOHANG) == 0;
    trial.loadsLibraries = !greetings.read().empty();
    if (withPlugin)
      readMessages(trial, log);
    auto waited = std::chrono::steady_clock::now() - start;
    std::string step =
        std::to_string(waited / 1s) + " s " +
        (withPlugin ? "with" : "without") + " the plug-in" +
        (trial.messages.empty() ? "" : ": " + trial.messages.back());
    showProgress(step.substr(0, progressColumns));
    bool isPointless = !trial.refusal.empty() ||
                       (!trial.loadsLibraries && waited > patienceForProbe);
    if (!isRunning) {
      trial.failure = describeFailure(status, output);
    } else if (isPointless || waited > patienceForProgram) {
      kill(*child, SIGKILL);
      waitpid(*child, nullptr, 0);
      isRunning = false;
      trial.failure = isPointless ? "" : "ran no batch within an hour";
    }
  }
  showProgress("");
  // A message may have been half written at an earlier look.
  trial.messages.clear();
  if (withPlugin)
    readMessages(trial, log);
  readResult(trial, result.read());
  return trial;
}

} // namespace moe
