#include "moe/Emit/RunTool.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace mlir;
namespace fs = llvm::sys::fs;

static std::string readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

static std::error_code writeFile(const std::string &path, StringRef contents) {
  std::error_code problem;
  llvm::raw_fd_ostream stream(path, problem);
  if (problem)
    return problem;
  stream << contents;
  stream.close();
  problem = stream.error();
  stream.clear_error();
  return problem;
}

std::optional<std::string> moe::findLld() {
  for (StringRef name : {"ld.lld-22", "ld.lld"})
    if (llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(name))
      return *path;
  return std::nullopt;
}

FailureOr<std::string> moe::runTool(Location location, StringRef tool,
                                    ArrayRef<StringRef> arguments,
                                    StringRef input, StringRef inputSuffix,
                                    std::string *log) {
  SmallString<128> directory;
  if (std::error_code problem = fs::createUniqueDirectory("moec", directory))
    return emitError(location)
           << "cannot make a temporary folder: " << problem.message()
           << "; check TMPDIR";
  llvm::scope_exit cleanUp(
      [&] { std::ignore = fs::remove_directories(directory); });
  inputSuffix.consume_front(".");
  std::string inputPath = (directory + "/kernels." + inputSuffix).str();
  std::string outputPath = (directory + "/output").str();
  std::string logPath = (directory + "/log").str();
  if (std::error_code problem = writeFile(inputPath, input))
    return emitError(location)
           << "cannot write " << inputPath << ": " << problem.message();

  SmallVector<StringRef> command{tool};
  llvm::append_range(command, arguments);
  command.append({inputPath, "-o", outputPath});
  std::string problem;
  int status = llvm::sys::ExecuteAndWait(
      tool, command, std::nullopt, {"", logPath, logPath}, 0, 0, &problem);
  std::string printed = readFile(logPath);
  std::string output = readFile(outputPath);
  if (status != 0 || output.empty())
    return emitError(location) << tool << " failed: " << problem << printed;
  if (log)
    *log = printed;
  return output;
}
