#ifndef MOE_LIB_ARTIFACT_VALIDATE_H
#define MOE_LIB_ARTIFACT_VALIDATE_H

#include "moe/Artifact/Artifact.h"

namespace moe {

/// Checks what FlatBuffers' verifier cannot: indices, ranges and products.
Status validate(const schema::Artifact &artifact);

/// Whether two valid executables have the same layers, ports and tensors.
Status checkAgreement(const schema::Executable &first,
                      const schema::Executable &other);
/// Whether each of the host's layers can stand in for one of `gpu`'s. Both are
/// valid.
Status checkHost(const schema::Executable &gpu);

} // namespace moe

#endif // MOE_LIB_ARTIFACT_VALIDATE_H
