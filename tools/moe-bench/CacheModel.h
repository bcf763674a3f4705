// Follows a GPU's cache on the host, for machines that cannot run it.

#ifndef MOE_TOOLS_BENCH_CACHEMODEL_H
#define MOE_TOOLS_BENCH_CACHEMODEL_H

#include "Trace.h"
#include "core/CacheShape.h"

namespace moe::bench {

/// What the kernels of this release would count in `replayOnGpu`.
moe_expert_cache_info modelCache(const schema::Executable &executable,
                                 const runtime::CacheShape &shape,
                                 const Trace &trace);

} // namespace moe::bench

#endif // MOE_TOOLS_BENCH_CACHEMODEL_H
