#include "Programs.h"

#include <mutex>

namespace moe::ggml {

Result<std::shared_ptr<const Program>>
getProgram(const Block &block, Device *device, bool offloads,
           const moe_context_options &options) {
  static auto &programs = *new std::vector<std::weak_ptr<const Program>>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  std::erase_if(programs, [](auto &program) { return program.expired(); });
  for (const auto &known : programs)
    if (auto program = known.lock(); program && program->device == device &&
                                     program->offloads == offloads &&
                                     program->pattern.matches(block))
      return program;

  if (block.tokens < 2)
    return makeError("no batch of several tokens has shown the block's shapes");
  Result<Pattern> pattern = Pattern::of(block);
  MOE_TRY(pattern);
  auto program = std::make_shared<Program>();
  program->device = device;
  program->pattern = std::move(*pattern);
  program->offloads = offloads;
  program->status =
      openCachedArtifact(program->pattern, offloads, options, program->entry);
  programs.push_back(program);
  return std::shared_ptr<const Program>(program);
}

} // namespace moe::ggml
