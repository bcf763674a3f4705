#ifndef MOE_RUNTIME_CORE_CONTEXT_H
#define MOE_RUNTIME_CORE_CONTEXT_H

#include "core/ChooseDevice.h"
#include "core/ExpertCache.h"

namespace moe::runtime {

Result<std::shared_ptr<const Artifact>> openArtifact(const std::string &path);

/// Finds a layer by its index in the model, or lists those that there are.
Result<const schema::Layer *> findLayer(const schema::Executable &executable,
                                        uint32_t index);
Status checkTokens(uint64_t tokens, const schema::Artifact &artifact);
Status checkDeviceKind(uint32_t kind);
Status checkOptions(const moe_context_options &options,
                    const schema::Artifact &artifact);

/// An artifact's code on one device, and the memory that its layers share.
struct Context {
  /// Takes the best of `executables` for this machine. Unless `cache` is null,
  /// it shares that.
  static Result<std::shared_ptr<Context>>
  create(std::shared_ptr<const Artifact> artifact,
         const Executables &executables, const moe_context_options &options,
         std::shared_ptr<ExpertCache> cache = nullptr);
  static Result<std::shared_ptr<Context>>
  create(const std::shared_ptr<const Artifact> &artifact,
         const moe_context_options &options) {
    return create(artifact, allExecutables(*artifact), options);
  }

  std::shared_ptr<const Artifact> artifact;
  const schema::Executable *executable = nullptr;
  std::shared_ptr<Device> device;
  uint32_t maxTokens = 0;
  moe_progress progress = nullptr;
  void *progressData = nullptr;
  bool ownsWorkspace = false;
  Device::Memory workspace;
  /// Takes one chunk of each output that the caller does not want, since later
  /// launches may read it.
  Device::Memory unwantedOutputs;
  /// Null unless a GPU's experts are offloaded.
  std::shared_ptr<ExpertCache> expertCache;
  /// The executable's host, unless only the GPU computes.
  std::shared_ptr<Context> host;
};

/// The part of `Context::unwantedOutputs` that an output takes.
uint64_t unwantedOutputBytes(const schema::Program &program, uint32_t output,
                             uint32_t maxTokens);

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_CONTEXT_H
