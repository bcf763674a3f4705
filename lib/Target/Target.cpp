#include "moe/Target/Target.h"

namespace moe {

std::span<const Target> allTargets() {
  using enum Target::Family;
  using enum Target::Matrix;
  constexpr int k = 1024;
  constexpr unsigned ampere =
      Target::AsyncCopy | Target::WarpReduce | Target::Bf16Arithmetic;
  constexpr unsigned hopper = ampere | Target::DependentLaunch;
  constexpr unsigned hopperOnly = hopper | Target::Warpgroups;
  constexpr unsigned geForce = ampere | Target::FastIntegers;
  constexpr unsigned geForce50 = geForce | hopper;
  constexpr unsigned dot = Target::FastIntegers;
  // clang-format off
  static constexpr Target targets[] = {
      {"cpu", CPU, 64},
      {"cpu-avx2", CPU, 64},
      {"cpu-avx512", CPU, 64},
      {"cpu-neon", CPU, 64},
      //                      warp                          block   thread multiprocessor
      // name    family align size matrix       features    shared  regs   shared   regs     threads count
      {"sm_75",   NVVM,  256, 32, MmaK8,          0,          64 * k,  255, {64 * k,  64 * k,  1024}, 40},
      {"sm_80",   NVVM,  256, 32, MmaK16,         ampere,     163 * k, 255, {164 * k, 64 * k,  2048}, 108},
      {"sm_86",   NVVM,  256, 32, MmaK16,         geForce,    99 * k,  255, {100 * k, 64 * k,  1536}, 82},
      {"sm_89",   NVVM,  256, 32, MmaK16,         geForce,    99 * k,  255, {100 * k, 64 * k,  1536}, 128},
      {"sm_90",   NVVM,  256, 32, MmaK16,         hopper,     227 * k, 255, {228 * k, 64 * k,  2048}, 132},
      {"sm_90a",  NVVM,  256, 32, MmaK16,         hopperOnly, 227 * k, 255, {228 * k, 64 * k,  2048}, 132},
      {"sm_100",  NVVM,  256, 32, MmaK16,         hopper,     227 * k, 255, {228 * k, 64 * k,  2048}, 148},
      {"sm_120",  NVVM,  256, 32, MmaK16,         geForce50,  99 * k,  255, {100 * k, 64 * k,  1536}, 170},
      {"gfx906",  ROCDL, 256, 64, Dot,            0,          64 * k,  256, {64 * k,  64 * k,  2560}, 60},
      {"gfx90a",  ROCDL, 256, 64, Mfma,           0,          64 * k,  512, {64 * k,  128 * k, 2048}, 104},
      {"gfx942",  ROCDL, 256, 64, Mfma,           0,          64 * k,  512, {64 * k,  128 * k, 2048}, 304},
      {"gfx1030", ROCDL, 256, 32, Dot,            0,          64 * k,  256, {128 * k, 128 * k, 2048}, 40},
      {"gfx1031", ROCDL, 256, 32, Dot,            0,          64 * k,  256, {128 * k, 128 * k, 2048}, 20},
      {"gfx1032", ROCDL, 256, 32, Dot,            0,          64 * k,  256, {128 * k, 128 * k, 2048}, 14},
      {"gfx1100", ROCDL, 256, 32, WmmaReplicated, 0,          64 * k,  256, {128 * k, 192 * k, 2048}, 48},
      {"gfx1101", ROCDL, 256, 32, WmmaReplicated, 0,          64 * k,  256, {128 * k, 192 * k, 2048}, 30},
      {"gfx1102", ROCDL, 256, 32, WmmaReplicated, 0,          64 * k,  256, {128 * k, 128 * k, 2048}, 16},
      {"gfx1103", ROCDL, 256, 32, WmmaReplicated, 0,          64 * k,  256, {128 * k, 128 * k, 2048}, 6},
      {"gfx1150", ROCDL, 256, 32, WmmaReplicated, 0,          64 * k,  256, {128 * k, 128 * k, 2048}, 8},
      {"gfx1151", ROCDL, 256, 32, WmmaReplicated, 0,          64 * k,  256, {128 * k, 192 * k, 2048}, 20},
      {"gfx1200", ROCDL, 256, 32, Wmma,           0,          64 * k,  256, {128 * k, 192 * k, 2048}, 16},
      {"gfx1201", ROCDL, 256, 32, Wmma,           0,          64 * k,  256, {128 * k, 192 * k, 2048}, 32},
      // Of those that a Vulkan device can run, the last is the best.                                    threads shape
      {"vulkan",           SPIRV, 256, 8,  Fma,         0,   16 * k, 128, {64 * k,  64 * k, 1024}, 32, 256},
      {"vulkan-dot8",      SPIRV, 256, 8,  Fma,         dot, 32 * k, 128, {64 * k,  64 * k, 1024}, 32, 512},
      {"vulkan-fma32",     SPIRV, 256, 32, Fma,         0,   32 * k, 256, {64 * k,  64 * k, 2048}, 36, 512},
      {"vulkan-dot32",     SPIRV, 256, 32, Fma,         dot, 32 * k, 256, {64 * k,  64 * k, 2048}, 64, 1024},
      {"vulkan-m8n8k8",    SPIRV, 256, 8,  Cooperative, 0,   32 * k, 128, {64 * k,  64 * k, 1024}, 8,  256, {8, 8, 8}},
      {"vulkan-m8n8k16",   SPIRV, 256, 8,  Cooperative, 0,   32 * k, 128, {64 * k,  64 * k, 1024}, 32, 512, {8, 8, 16}},
      {"vulkan-m8n16k16",  SPIRV, 256, 16, Cooperative, 0,   48 * k, 128, {128 * k, 64 * k, 1024}, 20, 512, {8, 16, 16}},
      {"vulkan-m16n16k16", SPIRV, 256, 32, Cooperative, 0,   48 * k, 256, {100 * k, 64 * k, 2048}, 96, 1024, {16, 16, 16}},
  };
  // clang-format on
  return targets;
}

Result<const Target *> findTarget(std::string_view name) {
  std::string names;
  for (const Target &target : allTargets()) {
    if (target.name == name)
      return &target;
    names.append(names.empty() ? "" : ", ").append(target.name);
  }
  return makeError("unknown target '", name, "'; choose one of: ", names);
}

} // namespace moe
