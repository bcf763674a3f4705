#include "moe/Artifact/Spirv.h"

#include <algorithm>
#include <cstring>

namespace moe::vulkan {

constexpr size_t wordBytes = sizeof(uint32_t);

std::string Code::write() const {
  Words all;
  auto append = [&](const Words &part) {
    all.push_back(part.size());
    all.insert(all.end(), part.begin(), part.end());
  };
  append(tables);
  for (const Words &module : modules)
    append(module);
  return {reinterpret_cast<const char *>(all.data()), all.size() * wordBytes};
}

Result<Code> Code::read(std::span<const uint8_t> bytes, size_t kernels) {
  std::vector<Words> parts;
  while (bytes.size() >= wordBytes) {
    uint32_t words = 0;
    std::memcpy(&words, bytes.data(), wordBytes);
    if (words >= bytes.size() / wordBytes)
      break;
    std::ranges::copy(
        bytes.subspan(wordBytes, words * wordBytes),
        reinterpret_cast<uint8_t *>(parts.emplace_back(words).data()));
    bytes = bytes.subspan((words + 1) * wordBytes);
  }
  if (!bytes.empty() || parts.size() != kernels + 2)
    return makeError("its SPIR-V is not one module for each kernel");
  return Code{
      std::move(parts.front()),
      {std::move_iterator(parts.begin() + 1), std::move_iterator(parts.end())}};
}

} // namespace moe::vulkan
