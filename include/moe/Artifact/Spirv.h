// What the compiler and the Vulkan driver agree on.

#ifndef MOE_ARTIFACT_SPIRV_H
#define MOE_ARTIFACT_SPIRV_H

#include "moe/Support/Result.h"

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace moe::vulkan {

/// A kernel's push constants, in the 128 bytes that every device has.
struct Parameters {
  static constexpr size_t mostOperands = 14;

  int32_t tokens;
  /// A dimension of the grid may have only 65535, so more form a rectangle.
  uint32_t blocks;
  uint64_t tables;
  std::array<uint64_t, mostOperands> operands;
};

/// The copying kernel takes (source, destination), and its T counts bytes.
constexpr const char *copyKernel = "copy_bytes";
constexpr uint32_t copyThreads = 256;
constexpr uint32_t copiedPerThread = 16;

using Words = std::vector<uint32_t>;

/// An executable's code. Each part is stored as its number of words, and then
/// those.
struct Code {
  /// The constant arrays of all kernels.
  Words tables;
  /// A SPIR-V module for each of the executable's kernels, and last the copying
  /// one.
  std::vector<Words> modules;

  std::string write() const;
  static Result<Code> read(std::span<const uint8_t> bytes, size_t kernels);
};

} // namespace moe::vulkan

#endif // MOE_ARTIFACT_SPIRV_H
