// What each target can do.

#ifndef MOE_TARGET_TARGET_H
#define MOE_TARGET_TARGET_H

#include "moe/Support/Result.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace moe {

struct Target {
  enum class Family : uint8_t { CPU, NVVM, ROCDL, SPIRV };

  /// The instruction that multiplies matrices of 16-bit floats into f32.
  enum class Matrix : uint8_t {
    None,
    /// `mma.sync` m16n8k8, of f16 only.
    MmaK8,
    /// `mma.sync` m16n8k16.
    MmaK16,
    /// `v_dot2_f32_f16`: each lane multiplies two pairs of f16.
    Dot,
    /// RDNA 3's 16x16x16 `v_wmma`: both halves of a wave hold all operands.
    WmmaReplicated,
    /// RDNA 4's 16x16x16 `v_wmma`.
    Wmma,
    /// CDNA's 16x16x16 `v_mfma`.
    Mfma,
    /// No such instruction: each lane multiplies f32.
    Fma,
    /// Vulkan's, of f16. Which lane holds which element is the driver's secret.
    Cooperative,
  };

  enum Feature : uint8_t {
    /// `cp.async` from global to shared memory.
    AsyncCopy = 1,
    /// `redux.sync`.
    WarpReduce = 2,
    /// A launch may start before its predecessor ends.
    DependentLaunch = 4,
    /// Hopper's `wgmma`, with TMA and `setmaxnreg`.
    Warpgroups = 8,
    /// Fused multiply-add on pairs of bf16, and rounding f32 to bf16.
    Bf16Arithmetic = 16,
    /// It multiplies bytes four times as fast as floats with f32 sums.
    FastIntegers = 32,
  };

  /// Also the processor's name in LLVM, except for the CPU.
  std::string_view name;
  Family family;
  /// Of every workspace region, in bytes.
  int64_t alignment;

  /// The lanes of a warp, which AMD calls a wave. A Vulkan subgroup may hold
  /// several, unless it multiplies cooperative matrices.
  int warpSize = 1;
  Matrix matrix = Matrix::None;
  unsigned features = 0;
  /// The most shared memory (AMD's LDS) that one block may have.
  int sharedBytesPerBlock = 0;
  /// The most 32-bit registers that one thread may have.
  int registersPerThread = 0;

  /// What the blocks on an SM, a CU or an RDNA workgroup processor share.
  struct Multiprocessor {
    int sharedBytes = 0;
    int registers = 0;
    int threads = 0;
  } multiprocessor;
  /// Those of a typical card. For estimates only: kernels run on any number.
  int multiprocessors = 0;
  int threadsPerBlock = 1024;
  /// Of a cooperative product.
  struct Shape {
    int rows = 0;
    int columns = 0;
    int depth = 0;

    bool operator==(const Shape &) const = default;
  } cooperative;

  bool isGPU() const { return family != Family::CPU; }
  bool isVulkan() const { return family == Family::SPIRV; }
  /// The threads that share a tile of weights. Fewer would each need too many
  /// registers, so in Vulkan they may be several warps.
  int tileLanes() const { return isVulkan() ? 32 : warpSize; }
  bool has(Feature feature) const { return (features & feature) != 0; }
  /// The matvec's threads that share a multiprocessor's registers. Where
  /// launches overlap, the other half of it is for the next one.
  int matvecThreads() const {
    constexpr int fewest = 512;
    return has(DependentLaunch) ? multiprocessor.threads / 2 / fewest * fewest
                                : std::min(fewest, threadsPerBlock);
  }
  /// Otherwise the matrix instruction takes f16 only.
  bool multipliesBf16() const {
    return isGPU() && !isVulkan() && matrix != Matrix::MmaK8 &&
           matrix != Matrix::Dot;
  }
};

std::span<const Target> allTargets();
/// The error lists the legal names.
Result<const Target *> findTarget(std::string_view name);

} // namespace moe

#endif // MOE_TARGET_TARGET_H
