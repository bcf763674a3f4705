// Runs one layer of an artifact on .npy files, through libmoert's C API.

#include "CommandLine.h"
#include "GuardedBuffer.h"
#include "PortFiles.h"
#include "Progress.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/OutputFiles.h"

#include <algorithm>
#include <deque>

using namespace moe;

namespace {

constexpr uint32_t defaultGuardBytes = 4096;
constexpr uint32_t workspaceAlignment = 256;

struct Options {
  std::string weights;
  std::optional<uint32_t> layer;
  std::vector<PortFile> inputs;
  std::vector<PortFile> outputs;
  moe_device device = MOE_ANY_DEVICE;
  moe_context_options context{sizeof context};
  std::optional<uint32_t> threads;
  bool poison = false;
  std::optional<int64_t> guardBytes;
};

class Runner {
public:
  explicit Runner(const Options &options) : options(options) {}

  Status run(const std::string &path) {
    MOE_TRY(toStatus(moe_artifact_open(path.c_str(), artifact.out())));
    for (const PortFile &output : options.outputs)
      MOE_TRY(claimOutput(output.path));
    MOE_TRY(claimInput(options.weights));
    MOE_TRY(chooseLayer());
    MOE_TRY(readPorts());
    MOE_TRY(bindLayer());
    MOE_TRY(execute());
    return writeOutputs();
  }

private:
  Status chooseLayer() {
    MOE_TRY(toStatus(moe_artifact_describe(artifact, &info)));
    if (!options.layer && info.layer_count > 1)
      return makeError("the artifact has ", info.layer_count,
                       " layers; choose one with --layer");
    layerIndex = options.layer.value_or(info.layers[0]);
    return {};
  }

  Status readPorts() {
    auto inputs = listTensors(artifact, layerIndex, MOE_INPUT);
    MOE_TRY(inputs);
    auto outputs = listTensors(artifact, layerIndex, MOE_OUTPUT);
    MOE_TRY(outputs);
    auto paths = assignFiles(options.outputs, *outputs, "output");
    MOE_TRY(paths);
    if (options.outputs.empty())
      return makeError("there is nothing to write; give --output FILE");
    auto read = readBatch(options.inputs, *inputs, info.max_tokens);
    MOE_TRY(read);
    inputPorts = std::move(*inputs);
    outputPorts = std::move(*outputs);
    outputPaths = std::move(*paths);
    batch = std::move(*read);
    return {};
  }

  Status bindLayer() {
    ModelHandle model;
    size_t weights = 0;
    MOE_TRY(toStatus(
        moe_artifact_tensor_count(artifact, layerIndex, MOE_WEIGHT, &weights)));
    if (!options.weights.empty())
      MOE_TRY(toStatus(moe_model_open(options.weights.c_str(), model.out())));
    else if (weights)
      return makeError("an artifact holds no weights; give --weights MODEL");

    moe_context_options settings = options.context;
    settings.max_tokens = std::max(batch.tokens, 1U);
    settings.caller_workspace = 1;
    settings.device = options.device;
    settings.threads = options.threads.value_or(0);
    showLoadProgress(settings);
    MOE_TRY(toStatus(moe_context_create(artifact, &settings, context.out())));
    // Another target's larger workspace would hide an overrun from the guards.
    ArtifactHandle chosen;
    MOE_TRY(toStatus(moe_context_artifact(context, chosen.out())));
    MOE_TRY(toStatus(
        moe_artifact_workspace_bytes(chosen, batch.tokens, &workspaceBytes)));
    return toStatus(
        model ? moe_layer_bind_model(context, layerIndex, model, layer.out())
              : moe_layer_bind_memory(context, layerIndex, nullptr, 0,
                                      layer.out()));
  }

  Result<GuardedBuffer *> allocate(std::string name, uint64_t bytes) {
    int64_t guardBytes =
        options.guardBytes.value_or(options.poison ? defaultGuardBytes : 0);
    if (guardBytes % workspaceAlignment || guardBytes > UINT32_MAX)
      return makeError("--guard-bytes must be a multiple of ",
                       workspaceAlignment, ", under 4G");
    GuardedBuffer &buffer =
        buffers.emplace_back(context, std::move(name), bytes, guardBytes);
    MOE_TRY(buffer.allocate(options.poison));
    return &buffer;
  }

  /// Leaves in `buffers` the inputs, the outputs and the workspace.
  Status execute() {
    std::vector<const void *> inputs;
    for (const moe_tensor &port : inputPorts) {
      auto buffer = allocate("input " + std::string(port.name),
                             tensorBytes(port, batch.tokens));
      MOE_TRY(buffer);
      MOE_TRY((*buffer)->write(batch.inputs[inputs.size()]));
      inputs.push_back((*buffer)->data());
    }
    std::vector<void *> outputs;
    for (const moe_tensor &port : outputPorts) {
      auto buffer = allocate("output " + std::string(port.name),
                             tensorBytes(port, batch.tokens));
      MOE_TRY(buffer);
      outputs.push_back((*buffer)->data());
    }
    auto workspace = allocate("the workspace", workspaceBytes);
    MOE_TRY(workspace);
    moe_run_args args{.size = sizeof args,
                      .tokens = batch.tokens,
                      .inputs = inputs.data(),
                      .input_count = inputs.size(),
                      .outputs = outputs.data(),
                      .output_count = outputs.size(),
                      .workspace = (*workspace)->data(),
                      .workspace_bytes = workspaceBytes};
    MOE_TRY(toStatus(moe_layer_run(layer, &args)));
    return checkMemory();
  }

  Status checkMemory() const {
    for (const GuardedBuffer &buffer : buffers)
      MOE_TRY(buffer.checkGuards());
    for (size_t i = 0; options.poison && i < inputPorts.size(); ++i) {
      Result<Bytes> after = buffers[i].read();
      MOE_TRY(after);
      if (*after != batch.inputs[i])
        return makeError("a kernel changed input ", inputPorts[i].name);
    }
    return {};
  }

  Status writeOutputs() const {
    OutputFiles files;
    for (size_t i = 0; i < outputPorts.size(); ++i) {
      if (outputPaths[i].empty())
        continue;
      Result<Bytes> contents = buffers[inputPorts.size() + i].read();
      MOE_TRY(contents);
      MOE_TRY(files.add(outputPaths[i],
                        encodeOutput(outputPorts[i], batch.tokens, *contents)));
    }
    return files.commit();
  }

  const Options &options;
  ArtifactHandle artifact;
  moe_artifact_info info{sizeof info};
  ContextHandle context;
  LayerHandle layer;
  uint32_t layerIndex = 0;
  std::vector<moe_tensor> inputPorts;
  std::vector<moe_tensor> outputPorts;
  std::vector<std::string> outputPaths;
  Batch batch{};
  uint64_t workspaceBytes = 0;
  std::deque<GuardedBuffer> buffers;
};

/// Handles an option that names a file: `port`'s, or any port's if it is null.
CommandLine::Handler appendTo(std::vector<PortFile> &files,
                              const char *port = nullptr) {
  return [&files, port](const std::string &value) -> Status {
    files.push_back(port ? PortFile{port, value} : PortFile::parse(value));
    return {};
  };
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  CommandLine line("moe-run", "Runs one layer of an artifact on .npy files.");
  line.add("weights", "MODEL", "the model that the artifact was compiled from",
           options.weights);
  line.add("layer", "L", "the block's index; optional if there is only one",
           options.layer);
  line.add("input", "[NAME=]FILE", "an input; with no name, the first (x)",
           appendTo(options.inputs));
  line.add("output", "[NAME=]FILE", "an output; with no name, the first (y)",
           appendTo(options.outputs));
  line.add("output-ids", "FILE", "where to write the chosen experts",
           appendTo(options.outputs, "ids"));
  line.add("ids", "FILE", "each token's experts, with external routing",
           appendTo(options.inputs, "ids"));
  line.add("route-weights", "FILE", "and their weights",
           appendTo(options.inputs, "route_weights"));
  line.addDevice(options.device);
  line.addExpertCache(options.context);
  line.add("threads", "N", "CPU threads (default: one for each core)",
           options.threads);
  line.add("poison", "start from memory full of NaN, and look for stray writes",
           options.poison);
  line.addSize("guard-bytes", "SIZE",
               "checked bytes around each buffer (default: 4096 with --poison)",
               options.guardBytes);
  return line.run(argc, argv, [&](const std::string &artifact) {
    return Runner(options).run(artifact);
  });
}
