// The structs of moert.h start with their size, so that a program built with
// one release's header runs with another's library.

#ifndef MOE_RUNTIME_API_STRUCTS_H
#define MOE_RUNTIME_API_STRUCTS_H

#include "moe/Support/Result.h"
#include "moe/moert.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace moe::runtime {

/// The size that a struct had when it was first released. It never changes.
template <typename Struct>
inline constexpr size_t firstSize = 0;
#define MOE_FIRST_ENDED_WITH(Struct, field)                                    \
  template <>                                                                  \
  inline constexpr size_t firstSize<Struct> =                                  \
      offsetof(Struct, field) + sizeof(decltype(Struct::field))
MOE_FIRST_ENDED_WITH(moe_artifact_info, layers);
MOE_FIRST_ENDED_WITH(moe_context_options, reserved);
MOE_FIRST_ENDED_WITH(moe_expert_cache_info, bytes_moved);
MOE_FIRST_ENDED_WITH(moe_pack_args, packed_bytes);
MOE_FIRST_ENDED_WITH(moe_run_args, workspace_bytes);
MOE_FIRST_ENDED_WITH(moe_tensor, data);
MOE_FIRST_ENDED_WITH(moe_vulkan_device, get_instance_proc_addr);
#undef MOE_FIRST_ENDED_WITH

template <typename Struct>
Status checkStructSize(const Struct *given) {
  static_assert(firstSize<Struct> > 0, "list the struct above");
  constexpr size_t implausibleSize = 4096;
  if (given->size < firstSize<Struct> || given->size >= implausibleSize)
    return makeError("a struct's size is ", given->size, " and not ",
                     sizeof(Struct), "; set it to the struct's sizeof");
  return {};
}

/// The fields that an older header lacks are zero. Those that a newer one adds
/// must be.
template <typename Struct>
Result<Struct> readStruct(const Struct *given) {
  MOE_TRY(checkStructSize(given));
  size_t known = std::min(sizeof(Struct), given->size);
  const auto *bytes = reinterpret_cast<const uint8_t *>(given);
  if (std::any_of(bytes + known, bytes + given->size, std::identity()))
    return makeError("a struct sets fields that this libmoert does not know; "
                     "update it");
  Struct whole{};
  std::memcpy(&whole, given, known);
  whole.size = sizeof whole;
  return whole;
}

/// Fills the fields that both sides know, and keeps the target's size.
template <typename Struct>
Status writeStruct(Struct *target, Struct value) {
  MOE_TRY(checkStructSize(target));
  value.size = target->size;
  std::memcpy(target, &value, std::min(sizeof value, value.size));
  return {};
}

} // namespace moe::runtime

#endif // MOE_RUNTIME_API_STRUCTS_H
