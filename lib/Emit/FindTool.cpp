#include "FindTool.h"

#include "moe/Support/TrustedFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

using llvm::StringRef;
namespace sys = llvm::sys;

moe::Result<std::string> moe::findTool(llvm::ArrayRef<StringRef> names,
                                       StringRef lastFolder) {
  std::string path = sys::Process::GetEnv("PATH").value_or("");
  llvm::SmallVector<StringRef> folders;
  llvm::SplitString(path, folders, ":");
  if (!lastFolder.empty())
    folders.push_back(lastFolder);

  Error problem = makeError("is not on PATH");
  for (StringRef name : names)
    for (StringRef folder : folders) {
      if (!sys::fs::can_execute(folder + "/" + name))
        continue;
      Result<std::string> tool = findTrustedFile(folder.str(), name.str());
      if (tool)
        return tool;
      problem = makeError("is not run: ", tool.error().message);
    }
  return problem;
}

moe::Result<std::string> moe::findLinker(llvm::ArrayRef<StringRef> others) {
  llvm::SmallVector<StringRef> names = {"ld.lld-22", "ld.lld"};
  llvm::append_range(names, others);
  std::string program = sys::fs::getMainExecutable("", nullptr);
  StringRef prefix = sys::path::parent_path(sys::path::parent_path(program));
  return findTool(names, (prefix + "/libexec/moec").str());
}
