// Keeps code that another user could have replaced out of this process.

#ifndef MOE_SUPPORT_TRUSTEDFILE_H
#define MOE_SUPPORT_TRUSTEDFILE_H

#include "moe/Support/Result.h"

namespace moe {

/// The absolute path of `name` in `folder`, an entry of a search path. It is
/// refused if the entry stands for the current folder, or if any user could
/// have put the file there. Who owns a folder that is closed to the rest does
/// not matter: the search path names that user's installation.
Result<std::string> findTrustedFile(const std::string &folder,
                                    const std::string &name);

/// For a file or a folder that is no installation, such as a cache: only this
/// user and root may be able to change it, or any step of the way to it.
Status checkIsOwn(const std::string &path);

} // namespace moe

#endif // MOE_SUPPORT_TRUSTEDFILE_H
