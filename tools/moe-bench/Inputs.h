// Random inputs that differ from call to call.

#ifndef MOE_TOOLS_BENCH_INPUTS_H
#define MOE_TOOLS_BENCH_INPUTS_H

#include <cstdint>
#include <random>
#include <vector>

namespace moe::bench {

enum class Routing : uint8_t { Uniform, Skewed };

class Inputs {
public:
  Inputs(Routing routing, uint32_t experts);

  /// Rows of about unit variance. Skewed rows share a direction, so a router
  /// sends them to the same few experts.
  std::vector<float> activations(uint64_t rows, uint64_t width);

  /// Distinct experts for each row. Skewed ones follow Zipf's law.
  std::vector<int32_t> ids(uint64_t rows, uint64_t slots);

private:
  void moveToColdExperts(std::vector<int32_t> &ids);

  Routing routing;
  std::mt19937_64 random;
  std::vector<float> normals;
  /// Experts in the order of their next use, starting at `coldest`.
  std::vector<int32_t> rotation;
  uint64_t coldest = 0;
};

} // namespace moe::bench

#endif // MOE_TOOLS_BENCH_INPUTS_H
