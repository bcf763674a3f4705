// Keeps a tool from writing over what it reads, and from writing two results to
// one file. Files are told apart by what they are, so links do not mislead it.

#ifndef MOE_SUPPORT_FILEROLES_H
#define MOE_SUPPORT_FILEROLES_H

#include "moe/Support/Result.h"

namespace moe {

/// Tools call this first. Without it the claims below do nothing, since a
/// process that embeds the runtime may well replace a file that it once read.
void trackFileRoles();

/// Fails if `path` is an output. `MappedFile` claims every file that it opens.
/// A folder stands for the files of a checkpoint in it, read or not.
Status claimInput(const std::string &path);

/// Fails if `path` is an input or already an output.
Status claimOutput(const std::string &path);

/// Fails if writing `output` would replace an input.
Status checkNotInput(const std::string &output);

/// Where a write to `path` lands, after all links, even a dangling one. Empty
/// for what is written in place: "-", a device, a pipe or an open descriptor.
Result<std::string> resolveOutput(const std::string &path);

} // namespace moe

#endif // MOE_SUPPORT_FILEROLES_H
