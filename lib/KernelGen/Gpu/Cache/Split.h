// Divides a run's misses between the link and the CPU, so that both end
// together.

#ifndef MOE_LIB_KERNELGEN_GPU_CACHE_SPLIT_H
#define MOE_LIB_KERNELGEN_GPU_CACHE_SPLIT_H

#include "Placement.h"

namespace moe::gen::cache {

class Split {
public:
  /// Comes first, since the costs take a trip over the link.
  Split(Launch &launch, const Placement &placement, const HostPairs &host);

  /// Takes the CPU's experts out of the missing. Barriers surround it.
  void divideMisses();
  /// Writes the host's tables.
  void listPairs(Val ids, Val pairCount) const;

private:
  Val rankMisses() const;
  Val countForLink(Val misses) const;

  Launch &launch;
  const Placement &placement;
  const HostPairs &host;
  Val cpuLead, isFilling;
  /// In shared memory: the `MissCosts`; for each expert its rank, which is low
  /// for the link and -1 for a hit; and for each rank the rows from there on.
  Val costs, ranks, rowsFrom;
  /// The first rank that the CPU takes.
  Val cut;
};

} // namespace moe::gen::cache

#endif // MOE_LIB_KERNELGEN_GPU_CACHE_SPLIT_H
