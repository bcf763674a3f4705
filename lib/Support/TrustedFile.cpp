#include "moe/Support/TrustedFile.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

using namespace moe;
namespace fs = std::filesystem;

namespace {
/// Who may change a step, besides this user and root.
enum class Writers : uint8_t { OwnerAndGroup, Nobody };
} // namespace

/// In a user namespace, root shows as whoever owns "/".
static bool isUsOrRoot(uid_t user) {
  struct stat top;
  return user == geteuid() || user == 0 ||
         (stat("/", &top) == 0 && user == top.st_uid);
}

/// Many systems give each user a group, and let it write to that user's files.
static bool isOwnersOwnGroup(const struct stat &facts) {
  std::array<char, 4096> userText, groupText;
  passwd userEntry, *user = nullptr;
  group groupEntry, *found = nullptr;
  getpwuid_r(facts.st_uid, &userEntry, userText.data(), userText.size(), &user);
  getgrgid_r(facts.st_gid, &groupEntry, groupText.data(), groupText.size(),
             &found);
  return user && found && user->pw_gid == facts.st_gid &&
         std::strcmp(user->pw_name, found->gr_name) == 0 && !found->gr_mem[0];
}

/// With an access list, the group's bits stand for all who are on it.
static bool groupAddsWriters(const fs::path &step, const struct stat &facts) {
  return (facts.st_mode & S_IWGRP) &&
         (!isOwnersOwnGroup(facts) ||
          getxattr(step.c_str(), "system.posix_acl_access", nullptr, 0) > 0);
}

/// A folder such as /tmp lets everyone add entries, but only their owners
/// replace them. So a folder of our own in it is safe, and a file right in it
/// is not: a library's or a tool's neighbours are loaded too.
static Status checkSteps(const fs::path &file, Writers writers) {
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
    if (isInSharedFolder && after.empty() && !S_ISDIR(facts.st_mode))
      return makeError("every user may write to ", reached.string());
    if ((isInSharedFolder || writers == Writers::Nobody) &&
        !isUsOrRoot(facts.st_uid))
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
    if (!isInSharedFolder && writers == Writers::Nobody &&
        groupAddsWriters(step, facts))
      return makeError("a group of users may write to ", step.string());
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
  if (Status safe = checkSteps(file, Writers::OwnerAndGroup); !safe)
    return makeError(file.string(), " could have been replaced, as ",
                     safe.error().message);
  return file.string();
}

Status moe::checkIsOwn(const std::string &path) {
  std::error_code problem;
  fs::path whole = fs::absolute(path, problem);
  if (problem)
    return makeError(path, ": ", problem.message());
  return checkSteps(whole, Writers::Nobody);
}
