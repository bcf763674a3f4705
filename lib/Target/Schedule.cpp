#include "moe/Target/Schedule.h"

namespace moe {

Status checkSchedule(const Schedule &schedule) {
  for (const ScheduleField &field : scheduleFields) {
    int64_t value = schedule.*field.member;
    if (value < 0 || value > field.most)
      return makeError(field.name, " must be from ", field.step, " to ",
                       field.most, ", or 0 for the default, but is ", value);
    if (value % field.step != 0)
      return makeError(field.name, " must be a multiple of ", field.step,
                       ", but is ", value);
  }
  return {};
}

} // namespace moe
