// Finds a layer's fastest schedule, given a way to measure one.

#ifndef MOE_TUNING_SEARCH_H
#define MOE_TUNING_SEARCH_H

#include "moe/Target/Schedule.h"

#include <vector>

namespace moe::tuning {

/// A layer's run at one token count.
struct Sample {
  double microseconds = 0;
  /// The output's rows, for inputs that depend on the token count alone.
  std::vector<float> result;
};

class Measurer {
public:
  virtual ~Measurer() = default;

  /// Compiles the schedules, and returns those that gave code that it has not
  /// seen before.
  virtual Result<std::vector<Schedule>>
  prepare(const std::vector<Schedule> &schedules) = 0;

  /// A sample for each token count, of a schedule that `prepare` returned.
  virtual Result<std::vector<Sample>>
  measure(const Schedule &schedule, const std::vector<uint32_t> &tokens) = 0;
};

struct Timing {
  uint32_t tokens;
  double defaultMicroseconds;
  double tunedMicroseconds;
};

struct Outcome {
  Schedule schedule;
  std::vector<Timing> timings;
  /// Candidates whose result was not the default's.
  std::vector<Schedule> wrong;
};

/// Varies each number alone, then measures the winners again, together first.
/// To win, a schedule must beat the default beyond noise at some token count,
/// and lose beyond noise at none.
Result<Outcome> search(Measurer &measurer, const std::vector<uint32_t> &tokens);

} // namespace moe::tuning

#endif // MOE_TUNING_SEARCH_H
