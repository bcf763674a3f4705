#include "moe/Model/Settings.h"

#include <cmath>

namespace moe {

namespace {
struct Key {
  std::string_view name;
  bool isRouting;
  /// What a value of zero stands for, and what a missing key does.
  std::optional<float> whenZero;
  std::optional<float> whenMissing;
};
} // namespace

constexpr Key keys[] = {
    {"expert_used_count", true},
    {"expert_weights_scale", true, 1, 1},
    {"expert_weights_norm", true, 0},
    {"expert_gating_func", true},
    {"expert_group_count", true, 1, 1},
    {"expert_group_used_count", true},
    {"swiglu_clamp_exp", false, 0, 0},
    {"swiglu_clamp_shexp", false, 0},
    {"activation.situ_beta", false},
    {"activation.situ_linear_beta", false, 0},
};

std::vector<Setting> readSettings(const Model &model, int64_t layer) {
  Result<std::string> architecture = model.getString("general.architecture");
  if (!architecture)
    return {};
  std::vector<Setting> settings;
  for (const Key &key : keys) {
    Result<double> stated =
        model.getFloat(*architecture + "." + std::string(key.name), layer);
    std::optional<float> value = key.whenMissing;
    if (stated && !std::isnan(*stated))
      value = *stated == 0 ? key.whenZero : float(*stated);
    if (value)
      settings.push_back({key.name, *value, key.isRouting});
  }
  return settings;
}

} // namespace moe
