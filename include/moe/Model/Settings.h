// What makes two blocks differ whose tensors are the same.

#ifndef MOE_MODEL_SETTINGS_H
#define MOE_MODEL_SETTINGS_H

#include "moe/Model/Model.h"

namespace moe {

struct Setting {
  /// A GGUF key without its architecture, such as "expert_used_count".
  std::string_view key;
  float value;
  /// Only the router reads it.
  bool isRouting;
};

/// Leaves out a missing key whose default depends on the architecture.
std::vector<Setting> readSettings(const Model &model, int64_t layer);

} // namespace moe

#endif // MOE_MODEL_SETTINGS_H
