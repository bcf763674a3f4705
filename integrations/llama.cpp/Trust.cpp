#include "Trust.h"

#include <array>
#include <cstring>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace moe::ggml {

namespace fs = std::filesystem;

/// Many systems give each user a group, and let it write to that user's files.
static bool isOwnersOwnGroup(const struct stat &status) {
  std::array<char, 4096> userText, groupText;
  passwd userEntry, *user = nullptr;
  group groupEntry, *found = nullptr;
  getpwuid_r(status.st_uid, &userEntry, userText.data(), userText.size(),
             &user);
  getgrgid_r(status.st_gid, &groupEntry, groupText.data(), groupText.size(),
             &found);
  return user && found && user->pw_gid == status.st_gid &&
         std::strcmp(user->pw_name, found->gr_name) == 0 && !found->gr_mem[0];
}

static bool othersCanWrite(const fs::path &path, const struct stat &status) {
  // With an access list, the group's bits stand for all who are on it.
  return (status.st_mode & S_IWOTH) ||
         ((status.st_mode & S_IWGRP) &&
          (!isOwnersOwnGroup(status) ||
           getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0));
}

Result<fs::path> resolveTrusted(const fs::path &path,
                                std::optional<uid_t> alsoTrusted) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  if (error)
    return makeError("cannot open '", path.string(), "': ", error.message());

  // From the top, so that what has been checked cannot be exchanged. In a user
  // namespace, root shows as whoever owns "/".
  fs::path part;
  std::optional<uid_t> root;
  for (const fs::path &name : resolved) {
    struct stat status{};
    if (lstat((part /= name).c_str(), &status) != 0 || S_ISLNK(status.st_mode))
      return makeError("'", part.string(), "' is being changed");
    uid_t owner = status.st_uid;
    root = root.value_or(owner);
    if (owner != geteuid() && owner != 0 && owner != root &&
        owner != alsoTrusted)
      return makeError("'", part.string(), "' belongs to another user");
    // Others can add to a sticky folder, but not replace what is in it.
    bool isSticky = part != resolved && (status.st_mode & S_ISVTX);
    if (!isSticky && othersCanWrite(part, status))
      return makeError("other users can write to '", part.string(), "'");
  }
  return resolved;
}

void makePrivateFolder(const fs::path &folder) {
  fs::path part;
  for (const fs::path &name : folder)
    mkdir((part /= name).c_str(), S_IRWXU);
}

} // namespace moe::ggml
