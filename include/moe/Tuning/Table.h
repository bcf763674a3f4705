// Schedules that were measured on a card, by the properties of a layer.

#ifndef MOE_TUNING_TABLE_H
#define MOE_TUNING_TABLE_H

#include "moe/Target/Schedule.h"

#include <map>
#include <vector>

namespace moe {

/// The properties of a layer's routed experts on which its best schedule
/// depends.
struct TuningKey {
  std::string target;
  /// Of each matrix, in the order of use: gate, up, down.
  std::vector<std::string> formats;
  int64_t hidden = 0;
  int64_t experts = 0;
  int64_t used = 0;
  int64_t width = 0;

  auto operator<=>(const TuningKey &) const = default;
};

using TuningTable = std::map<TuningKey, Schedule>;

Result<TuningTable> parseTuningTable(std::string_view text);
/// The same, with errors that name the file that `text` is from.
Result<TuningTable> parseTuningTable(std::string_view text,
                                     const std::string &path);
Result<TuningTable> readTuningTable(const std::string &path);
std::string printTuningTable(const TuningTable &table);

/// For messages.
std::string toString(const TuningKey &key);
std::string toString(const Schedule &schedule);

/// `schedule`, with the numbers that it leaves open taken from `fallback`.
Schedule fillIn(Schedule schedule, const Schedule &fallback);

} // namespace moe

#endif // MOE_TUNING_TABLE_H
