// The PTX beside a cubin, for a driver that is too old for the cubin.

#ifndef MOE_ARTIFACT_PTX_H
#define MOE_ARTIFACT_PTX_H

#include "moe/Artifact/Artifact.h"

namespace moe {

Status keepPtx(schema::ExecutableT &executable, std::string_view ptx);
/// `executable.ptx()` is not null.
Result<std::string> readKeptPtx(const schema::Executable &executable);

} // namespace moe

#endif // MOE_ARTIFACT_PTX_H
