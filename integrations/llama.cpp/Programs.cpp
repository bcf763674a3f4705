#include "Programs.h"

#include "Cache.h"

#include <list>
#include <mutex>

namespace moe::ggml {

Result<const Program *> getProgram(const Block &block, const Device *device,
                                   const moe_context_options &options) {
  static auto &programs = *new std::list<Program>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  for (const Program &program : programs) {
    if (program.device == device && program.pattern.matches(block)) {
      MOE_TRY(program.status);
      return &program;
    }
  }

  if (block.tokens < 2)
    return makeError("no batch of several tokens has shown the block's shapes");
  Result<Pattern> pattern = Pattern::of(block);
  MOE_TRY(pattern);
  Program &program = programs.emplace_back();
  program.device = device;
  program.pattern = std::move(*pattern);
  program.status =
      openCachedArtifact(program.pattern.toJson(), options, program.artifact);
  MOE_TRY(program.status);
  return &program;
}

} // namespace moe::ggml
