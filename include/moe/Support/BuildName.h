#ifndef MOE_SUPPORT_BUILDNAME_H
#define MOE_SUPPORT_BUILDNAME_H

namespace moe {

/// Such as "moec 0.1.0 (5f0c1e9ab342)". The digits are a digest of the
/// compiler's sources, which tells builds of one version apart.
const char *getBuildName();

} // namespace moe

#endif // MOE_SUPPORT_BUILDNAME_H
