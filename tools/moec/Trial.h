// One run of the user's program under the probe.

#ifndef MOE_TOOLS_MOEC_TRIAL_H
#define MOE_TOOLS_MOEC_TRIAL_H

#include "Probe.h"
#include "moe/Support/Result.h"

#include <optional>
#include <vector>

namespace moe {

struct Trial {
  /// `command` ends in null.
  static Result<Trial> run(char *const *command, bool withPlugin);

  bool loadsLibraries = false;
  /// The plug-in's, in order and without repeats.
  std::vector<std::string> messages;
  /// Why the plug-in does nothing at all, if it has said so.
  std::string refusal;
  std::optional<probe::Measurement> measurement;
  std::vector<float> logits;

  /// Empty if it ended well. Else how it ended, and its last lines.
  std::string failure;
};

} // namespace moe

#endif // MOE_TOOLS_MOEC_TRIAL_H
