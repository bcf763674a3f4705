// Compares a declaration of the runtime's with that in a vendor's header.

#ifndef MOE_RUNTIME_GPU_SIGNATURE_H
#define MOE_RUNTIME_GPU_SIGNATURE_H

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace moe::gpu {

/// The size of a type and, for a pointer, of what it points to.
template <typename T>
constexpr std::pair<size_t, size_t> layoutOf() {
  if constexpr (requires(T pointer) { sizeof(*pointer); })
    return {sizeof(T), sizeof(std::remove_pointer_t<T>)};
  return {sizeof(T), 0};
}

template <typename Return, typename... Parameters>
constexpr auto signatureOf(Return (*)(Parameters...)) {
  return std::array{layoutOf<Return>(), layoutOf<Parameters>()...};
}

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_SIGNATURE_H
