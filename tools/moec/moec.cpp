// The front door: starts programs with the plug-in, and the other tools.

#include "Check.h"
#include "Launch.h"
#include "Tool.h"

#include <algorithm>
#include <array>
#include <iostream>

using namespace moe;

constexpr std::string_view usage = R"(usage: moec COMMAND [ARGUMENTS...]

  run PROGRAM [ARGUMENTS...]     start a program of llama.cpp with the plug-in
  check PROGRAM -m MODEL [...]   compare it with and without the plug-in
  check --report FILE PROGRAM .. also write that, and the machine's kind, to a file

  compile, inspect, bench, tune, import, opt, ref
                                 the same as moe-compile and so on
  --version                      print moec's version
)";

constexpr std::array<std::string_view, 7> tools = {
    "bench", "compile", "import", "inspect", "opt", "ref", "tune"};

static bool asksForHelp(std::string_view word) {
  return word == "--help" || word == "-h" || word == "help";
}

/// Says whether all is well. `words` ends in null.
static Result<bool> dispatch(char **words) {
  if (!*words)
    return makeError("give a command\n", usage);
  std::string_view command = *words;
  if (std::ranges::count(tools, command)) {
    std::string tool = findTools() / ("moe-" + std::string(command));
    *words = tool.data();
    return becomeProgram(words, {});
  }
  bool takesProgram = command == "run" || command == "check";
  if (command == "--version" || asksForHelp(command) ||
      (takesProgram && words[1] && asksForHelp(words[1]))) {
    std::cout << (command == "--version" ? describeVersion("moec") : usage);
    return true;
  }
  if (!takesProgram)
    return makeError("unknown command '", command, "'; see moec --help");
  const char *reportPath = nullptr;
  if (command == "check" && words[1] &&
      words[1] == std::string_view("--report")) {
    if (!words[2])
      return makeError("--report needs a file");
    reportPath = *(words += 2);
  }
  words += words[1] && words[1] == std::string_view("--") ? 2 : 1;
  if (!*words || **words == '-')
    return makeError("give a program first, as in: moec ", command,
                     " llama-server -m model.gguf");
  if (std::error_code error;
      reportPath && std::filesystem::exists(reportPath, error))
    return makeError("'", reportPath,
                     "' exists; name a new file for the report");
  if (command == "check")
    return checkProgram(words, reportPath);
  Variables variables;
  MOE_TRY(addPreload(variables, pluginLibrary));
  return becomeProgram(words, variables);
}

int main(int argc, char **argv) {
  Result<bool> isWell;
  try {
    isWell = dispatch(argv + std::min(argc, 1));
  } catch (const std::exception &exception) {
    isWell = makeError(exception.what());
  }
  if (isWell && !std::cout.flush())
    isWell = makeError("cannot write to standard output");
  if (!isWell)
    std::cerr << "moec: error: " << isWell.error().message << '\n';
  return isWell && *isWell ? 0 : 1;
}
