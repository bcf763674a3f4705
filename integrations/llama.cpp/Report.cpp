#include "Report.h"

#include "Abi.h"
#include "moe/Support/Layers.h"

#include <cerrno>
#include <cstdio>
#include <vector>

namespace moe::ggml {

void log(const std::string &line) {
  static auto *logInGgml = reinterpret_cast<void (*)(int, const char *, ...)>(
      findFunction("ggml_log_internal"));
  // llama.cpp's programs hide lower levels, and llama-bench hides all.
  constexpr int warning = 3;
  if (logInGgml &&
      std::string_view(program_invocation_short_name) != "llama-bench")
    logInGgml(warning, "moec: %s\n", line.c_str());
  else
    std::fprintf(stderr, "moec: %s\n", line.c_str());
}

void Report::add(int layer, const std::string &reason) {
  // A model that spans devices comes a layer at a time: wait for the whole.
  if (layer < lastLayer)
    flush();
  lastLayer = layer;
  if (said.emplace(layer, reason).second)
    pending[reason].insert(layer);
}

void Report::flush() {
  for (const auto &[reason, layers] : pending) {
    std::string list =
        (layers.size() == 1 ? "layer " : "layers ") +
        formatLayers(std::vector<int64_t>(layers.begin(), layers.end()));
    log(device + (reason.empty() ? ": took " + list
                                 : ": left " + list + " to ggml: " + reason));
  }
  pending.clear();
}

} // namespace moe::ggml
