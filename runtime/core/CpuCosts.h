// Learns how long the CPU takes for a GPU's misses, from the requests it
// serves.

#ifndef MOE_RUNTIME_CORE_CPUCOSTS_H
#define MOE_RUNTIME_CORE_CPUCOSTS_H

#include "moe/Artifact/ExpertCache.h"

namespace moe::runtime {

class CpuCosts {
public:
  /// It starts from a hopeful guess, since only work gives measurements.
  explicit CpuCosts(unsigned threads);

  /// Both amounts are in bytes of experts: each once, and each for every row.
  void observe(double expertBytes, double rowBytes, double seconds);
  /// For when no request has come for a while. A CPU that was busy with other
  /// work would else never get one again.
  void regainHope();

  /// Its `link` is zero.
  MissCosts get() const { return costs; }

private:
  MissCosts guess;
  MissCosts costs;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_CPUCOSTS_H
