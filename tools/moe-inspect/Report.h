// What moe-inspect shows, and its three ways of showing it.

#ifndef MOE_TOOLS_INSPECT_REPORT_H
#define MOE_TOOLS_INSPECT_REPORT_H

#include "moe/Artifact/Artifact.h"

namespace moe {

/// One layer's plan at one token count.
struct Report {
  struct Region {
    std::string name;
    uint64_t offset;
    uint64_t bytes;
    uint32_t firstLaunch;
    uint32_t lastLaunch;
  };

  struct Launch {
    const schema::Kernel *kernel;
    uint64_t blocks;
    std::vector<std::string> reads;
    std::vector<std::string> writes;
    std::vector<std::string> scratch;
  };

  const schema::Artifact *artifact;
  const schema::Executable *executable;
  const schema::Layer *layer;
  const schema::Program *program;
  uint32_t tokens;
  /// Regions and launches are those of the first chunk.
  uint32_t chunks;
  /// What the runtime allocates: enough for every layer.
  uint64_t workspaceBytes;
  std::vector<Region> regions;
  std::vector<Launch> launches;
};

std::string formatText(const Report &report);
std::string formatJson(const Report &report);
/// Draws each region's lifetime against its offset.
std::string formatSvg(const Report &report);

} // namespace moe

#endif // MOE_TOOLS_INSPECT_REPORT_H
