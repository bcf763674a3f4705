// GPTQ with act-order scatters each group's columns along a row. Gathering
// sorts them by group, and the matrix's input must then be in that order too.

#ifndef MOE_LIB_MODEL_CHECKPOINT_COLUMNORDER_H
#define MOE_LIB_MODEL_CHECKPOINT_COLUMNORDER_H

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <vector>

namespace moe::checkpoint {

struct ColumnOrder {
  /// Each column's group, as an i32. Empty if no column moves.
  std::span<const uint8_t> groups;

  explicit operator bool() const { return !groups.empty(); }
  bool operator==(const ColumnOrder &other) const {
    return std::ranges::equal(groups, other.groups);
  }

  int32_t groupOf(int64_t column) const {
    int32_t group = 0;
    std::memcpy(&group, &groups[column * sizeof group], sizeof group);
    return group;
  }

  /// Whether the groups follow each other already.
  bool isSorted() const {
    for (size_t column = 1; column < groups.size() / 4; ++column)
      if (groupOf(column) < groupOf(column - 1))
        return false;
    return true;
  }

  /// The stored column that comes to lie at each place.
  std::vector<int32_t> sort(int64_t columns) const {
    std::vector<int32_t> order(columns);
    std::iota(order.begin(), order.end(), 0);
    if (*this)
      std::ranges::sort(order, {}, [&](int32_t column) {
        return std::pair(groupOf(column), column);
      });
    return order;
  }
};

/// One for each matrix, or none if no column of any moves.
using ColumnOrders = std::vector<ColumnOrder>;

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_COLUMNORDER_H
