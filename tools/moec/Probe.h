// What `moec check` and its probe both know.

#ifndef MOE_TOOLS_MOEC_PROBE_H
#define MOE_TOOLS_MOEC_PROBE_H

#include <cstdint>

namespace moe::probe {

/// Names a file. Every process that loads the probe appends `greeting` to it.
constexpr const char *greetingVariable = "MOE_PROBE_GREETING";
constexpr char greeting = '+';
/// Names the file for a `Measurement`, which its logits follow as f32.
constexpr const char *resultVariable = "MOE_PROBE_RESULT";

struct Measurement {
  int32_t promptTokens;
  /// Each has a row of logits.
  int32_t generatedTokens;
  int32_t vocabulary;
  double promptSeconds;
  double generationSeconds;
};

} // namespace moe::probe

#endif // MOE_TOOLS_MOEC_PROBE_H
