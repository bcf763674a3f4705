// The cards that the executor stands in for, on purpose not from lib/Target.
// NVIDIA's limits are in the CUDA Programming Guide's compute capabilities.

#ifndef MOE_TEST_EXECUTOR_GPU_H
#define MOE_TEST_EXECUTOR_GPU_H

#include <string_view>

namespace moe::executor {

struct Gpu {
  std::string_view name;
  unsigned waveSize;
  /// The most that one block may have.
  unsigned sharedKiB;
  /// Matrix instructions take subnormal 16-bit operands for zero.
  bool flushesOperands = false;

  bool isAmd() const { return name.starts_with("gfx"); }
};

inline constexpr Gpu gpus[] = {
    {"sm_75", 32, 64},        {"sm_80", 32, 163},  {"sm_86", 32, 99},
    {"sm_89", 32, 99},        {"sm_90", 32, 227},  {"sm_90a", 32, 227},
    {"sm_100", 32, 227},      {"sm_120", 32, 99},  {"gfx906", 64, 64},
    {"gfx90a", 64, 64, true}, {"gfx942", 64, 64},  {"gfx1030", 32, 64},
    {"gfx1031", 32, 64},      {"gfx1032", 32, 64}, {"gfx1100", 32, 64},
    {"gfx1101", 32, 64},      {"gfx1102", 32, 64}, {"gfx1103", 32, 64},
    {"gfx1150", 32, 64},      {"gfx1151", 32, 64}, {"gfx1200", 32, 64},
    {"gfx1201", 32, 64},
};

inline const Gpu *findGpu(std::string_view name) {
  for (const Gpu &gpu : gpus)
    if (gpu.name == name)
      return &gpu;
  return nullptr;
}

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_GPU_H
