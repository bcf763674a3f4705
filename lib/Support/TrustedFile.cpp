#include "moe/Support/TrustedFile.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

using namespace moe;
namespace fs = std::filesystem;

/// A folder such as /tmp lets everyone add entries, but only their owners
/// replace them. So a folder of our own in it is safe, and a file right in it
/// is not: a library's or a tool's neighbours are loaded too.
static Status checkSteps(const fs::path &file) {
  constexpr int maxLinks = 40;
  fs::path reached;
  fs::path rest = file;
  bool isInSharedFolder = false;
  for (int links = 0; !rest.empty();) {
    fs::path step = (reached / *rest.begin()).lexically_normal();
    fs::path after;
    for (auto part = ++rest.begin(); part != rest.end(); ++part)
      if (!part->empty())
        after /= *part;
    struct stat facts;
    if (lstat(step.c_str(), &facts) != 0)
      return makeError(step.string(), ": ", std::strerror(errno));
    if (isInSharedFolder && after.empty())
      return makeError("every user may write to ", reached.string());
    if (isInSharedFolder && facts.st_uid != 0 && facts.st_uid != geteuid())
      return makeError(step.string(), " belongs to another user");

    if (S_ISLNK(facts.st_mode)) {
      std::error_code problem;
      fs::path target = fs::read_symlink(step, problem);
      if (problem || ++links > maxLinks)
        return makeError("cannot follow the link ", step.string());
      rest = after.empty() ? target : target / after;
      isInSharedFolder &= target.is_relative();
      continue;
    }
    isInSharedFolder = facts.st_mode & S_IWOTH;
    if (isInSharedFolder && (after.empty() || !(facts.st_mode & S_ISVTX)))
      return makeError("every user may write to ", step.string());
    reached = step;
    rest = after;
  }
  return {};
}

Result<std::string> moe::findTrustedFile(const std::string &folder,
                                         const std::string &name) {
  if ((fs::path(folder) / name).lexically_normal() == name)
    return makeError(name, " is in the current folder");
  std::error_code problem;
  fs::path file = fs::absolute(fs::path(folder) / name, problem);
  if (problem)
    return makeError(folder, ": ", problem.message());
  if (Status safe = checkSteps(file); !safe)
    return makeError(file.string(), " could have been replaced, as ",
                     safe.error().message);
  return file.string();
}
