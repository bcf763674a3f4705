// Arithmetic on one row.

#include "Frame.h"

#include <cmath>
#include <numeric>

namespace moe::reference {

double sum(ConstRow row) {
  return std::accumulate(row.begin(), row.end(), 0.0);
}

void softmax(Row row) {
  double max = *std::ranges::max_element(row);
  for (double &value : row)
    value = std::exp(value - max);
  double total = sum(row);
  for (double &value : row)
    value /= total;
}

std::vector<int64_t> argsort(ConstRow keys, SortOrder order) {
  std::vector<int64_t> indices(keys.size());
  std::iota(indices.begin(), indices.end(), 0);
  double sign = order == SortOrder::Descending ? -1 : 1;
  std::ranges::sort(indices, {}, [&](int64_t i) {
    bool isNan = std::isnan(keys[i]);
    return std::tuple(isNan, isNan ? 0 : sign * keys[i], i);
  });
  return indices;
}

} // namespace moe::reference
