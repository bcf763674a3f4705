// The choices that change a GPU layer's speed and not what it computes.

#ifndef MOE_TARGET_SCHEDULE_H
#define MOE_TARGET_SCHEDULE_H

#include "moe/Support/Result.h"

#include <array>
#include <cstdint>
#include <string_view>

namespace moe {

/// A zero leaves the choice to the cost model.
struct Schedule {
  /// The longest batch that takes the matvec rather than the GEMM.
  int64_t matvecTokens = 0;
  /// The matvec splits its rows' depth until it has this many warps.
  int64_t matvecWarps = 0;
  /// The most rows of an expert in one tile of the GEMM: a multiple of 16. It
  /// is lowered to what registers and shared memory allow.
  int64_t tileHeight = 0;
  /// One schedule for every T, so that a token's bits do not depend on others.
  bool batchInvariant = false;
  /// What the GEMM multiplies where it can. Only `Fp8` is less exact than ggml.
  enum class Gemm : uint8_t { Fastest, Floats, Integers, Fp8 };
  Gemm gemm = Gemm::Fastest;

  bool operator==(const Schedule &) const = default;
};

/// One of a schedule's numbers, as flags and tuning tables name it.
struct ScheduleField {
  std::string_view name;
  int64_t Schedule::*member;
  /// Legal values are the multiples of `step` up to `most`.
  int64_t step;
  int64_t most;
};

inline constexpr std::array<ScheduleField, 3> scheduleFields{{
    {"matvec-tokens", &Schedule::matvecTokens, 1, 64},
    {"matvec-warps", &Schedule::matvecWarps, 1, 65536},
    {"tile-height", &Schedule::tileHeight, 16, 256},
}};

Status checkSchedule(const Schedule &schedule);

} // namespace moe

#endif // MOE_TARGET_SCHEDULE_H
