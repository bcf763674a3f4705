#include "Report.h"

#include "Abi.h"
#include "moe/Support/Layers.h"

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <vector>

namespace moe::ggml {

void record(const std::string &line) {
  if (const char *path = secure_getenv("MOE_LOG"))
    std::ofstream(path, std::ios::app) << line + '\n';
}

void log(const std::string &line) {
  record(line);
  auto *logInGgml = reinterpret_cast<void (*)(int, const char *, ...)>(
      findFunction("ggml_log_internal"));
  // llama.cpp's programs hide lower levels, and llama-bench hides all.
  constexpr int warning = 3;
  if (logInGgml &&
      std::string_view(program_invocation_short_name) != "llama-bench")
    logInGgml(warning, "moec: %s\n", line.c_str());
  else
    std::fprintf(stderr, "moec: %s\n", line.c_str());
}

void Report::add(int layer, const Fate &fate) {
  // A model that spans devices comes a layer at a time: wait for the whole.
  if (layer < lastLayer)
    flush();
  lastLayer = layer;
  if (said.emplace(layer, fate).second)
    pending[fate].insert(layer);
}

void Report::flush() {
  for (const auto &[fate, layers] : pending) {
    std::string list =
        (layers.size() == 1 ? "layer " : "layers ") +
        formatLayers(std::vector<int64_t>(layers.begin(), layers.end()));
    if (!fate.isTaken)
      log(device + ": left " + list + " to ggml: " + fate.reason);
    else
      log(device + ": took " + list +
          (fate.reason.empty() ? "" : " as loaded: " + fate.reason));
  }
  pending.clear();
}

} // namespace moe::ggml
