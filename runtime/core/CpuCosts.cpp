#include "core/CpuCosts.h"

#include <algorithm>
#include <array>

using namespace moe;
using runtime::CpuCosts;

static constexpr std::array terms = {&MissCosts::cpuExpert, &MissCosts::cpuRow,
                                     &MissCosts::cpuRequest};

CpuCosts::CpuCosts(unsigned threads) {
  constexpr float threadReads = 6e9;
  constexpr float memoryReads = 60e9;
  constexpr float threadMultiplies = 40e9;
  auto count = static_cast<float>(threads);
  costs = guess = {.cpuExpert = 1 / std::min(count * threadReads, memoryReads),
                   .cpuRow = 1 / (count * threadMultiplies),
                   .cpuRequest = 10e-6};
}

/// Each term takes the blame in proportion to its part of the forecast.
void CpuCosts::observe(double expertBytes, double rowBytes, double seconds) {
  // With about a row for each expert the two cannot be told apart, and such
  // requests come so often that they would move the cost of rows at will.
  bool isLong = rowBytes > 2 * expertBytes;
  std::array rates = {0.25, isLong ? 1.0 : 0.0, 0.25};
  std::array parts = {costs.cpuExpert * expertBytes, costs.cpuRow * rowBytes,
                      double(costs.cpuRequest)};
  double forecast = parts[0] + parts[1] + parts[2];
  // A thread that lost its core once says little of the next request.
  double error = std::clamp(seconds / forecast, 0.5, 1.5) - 1;
  for (size_t i = 0; i < terms.size(); ++i) {
    double changed =
        costs.*terms[i] * (1 + rates[i] * error * parts[i] / forecast);
    // A term that vanished could never take blame again.
    costs.*terms[i] = std::max(float(changed), guess.*terms[i] / 16);
  }
}

void CpuCosts::regainHope() {
  for (auto term : terms)
    costs.*term = std::min(costs.*term, (costs.*term + guess.*term) / 2);
}
