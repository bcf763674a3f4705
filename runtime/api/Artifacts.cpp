#include "api/Boundary.h"

using namespace moe;
using namespace moe::runtime;

moe_artifact::moe_artifact(std::shared_ptr<const Artifact> artifact,
                           const schema::Executable *only)
    : artifact(std::move(artifact)),
      executables(only ? Executables{only} : allExecutables(*this->artifact)),
      targets(listTargets(executables)) {
  for (const schema::Layer *layer : *executables.front()->layers())
    layerIndices.push_back(layer->index());
}

static Result<std::vector<moe_tensor>>
describeTensors(const moe_artifact &handle, uint32_t index, moe_role role) {
  if (role != MOE_INPUT && role != MOE_OUTPUT && role != MOE_WEIGHT)
    return makeError("the role is not MOE_INPUT, MOE_OUTPUT or MOE_WEIGHT");
  // Opening has checked that all have the same layers, ports and tensors.
  const schema::Executable &executable = *handle.executables.front();
  auto layer = findLayer(executable, index);
  MOE_TRY(layer);
  const schema::Program &program = programOf(executable, **layer);

  std::vector<moe_tensor> tensors;
  if (role == MOE_WEIGHT) {
    for (const schema::Weight *weight : *program.weights())
      tensors.push_back({sizeof(moe_tensor),
                         (*layer)->tensors()->Get(tensors.size())->c_str(),
                         weight->format()->c_str(), weight->shape()->data(),
                         weight->shape()->size(), weightBytes(*weight),
                         weight->slice() ? weight->slice()->first() : 0,
                         weight->column_major(), /*data=*/nullptr,
                         weight->offloaded()});
    return tensors;
  }
  for (const schema::Port *port :
       *(role == MOE_INPUT ? program.inputs() : program.outputs()))
    tensors.push_back({sizeof(moe_tensor), port->name()->c_str(),
                       typeName(port->type()), port->shape()->data(),
                       port->shape()->size(), evaluate(portBytes(*port), 1)});
  return tensors;
}

moe_status moe_artifact_open(const char *path, moe_artifact **artifact) {
  return withoutExceptions([&] {
    MOE_REQUIRE(artifact);
    *artifact = nullptr;
    MOE_REQUIRE(path);
    auto opened = openArtifact(path);
    MOE_CHECK(MOE_BAD_ARTIFACT, opened);
    *artifact = new moe_artifact(*opened);
    return MOE_OK;
  });
}

moe_status moe_artifact_open_memory(const void *data, size_t bytes,
                                    moe_artifact **artifact) {
  return withoutExceptions([&] {
    MOE_REQUIRE(artifact);
    *artifact = nullptr;
    MOE_REQUIRE(data);
    auto opened = Artifact::open({static_cast<const uint8_t *>(data), bytes});
    MOE_CHECK(MOE_BAD_ARTIFACT, opened);
    *artifact =
        new moe_artifact(std::make_shared<Artifact>(std::move(*opened)));
    return MOE_OK;
  });
}

void moe_artifact_release(moe_artifact *artifact) { delete artifact; }

moe_status moe_artifact_describe(const moe_artifact *artifact,
                                 moe_artifact_info *info) {
  return withoutExceptions([&] {
    MOE_REQUIRE(artifact);
    MOE_REQUIRE(info);
    const schema::Artifact &root = **artifact->artifact;
    moe_artifact_info whole{sizeof whole,
                            root.architecture() ? root.architecture()->c_str()
                                                : "",
                            artifact->targets.c_str(),
                            root.max_tokens(),
                            uint32_t(artifact->layerIndices.size()),
                            artifact->layerIndices.data()};
    MOE_CHECK(MOE_BAD_ARGUMENT, writeStruct(info, whole));
    return MOE_OK;
  });
}

moe_status moe_artifact_tensor_count(const moe_artifact *artifact,
                                     uint32_t layer, moe_role role,
                                     size_t *count) {
  return withoutExceptions([&] {
    MOE_REQUIRE(artifact);
    MOE_REQUIRE(count);
    auto tensors = describeTensors(*artifact, layer, role);
    MOE_CHECK(MOE_BAD_ARGUMENT, tensors);
    *count = tensors->size();
    return MOE_OK;
  });
}

moe_status moe_artifact_tensor(const moe_artifact *artifact, uint32_t layer,
                               moe_role role, size_t position,
                               moe_tensor *tensor) {
  return withoutExceptions([&] {
    MOE_REQUIRE(artifact);
    MOE_REQUIRE(tensor);
    auto tensors = describeTensors(*artifact, layer, role);
    MOE_CHECK(MOE_BAD_ARGUMENT, tensors);
    if (position >= tensors->size())
      return fail(MOE_BAD_ARGUMENT, "the position is past the last tensor");
    MOE_CHECK(MOE_BAD_ARGUMENT, writeStruct(tensor, (*tensors)[position]));
    return MOE_OK;
  });
}

moe_status moe_artifact_workspace_bytes(const moe_artifact *artifact,
                                        uint32_t tokens, uint64_t *bytes) {
  return withoutExceptions([&] {
    MOE_REQUIRE(artifact);
    MOE_REQUIRE(bytes);
    const schema::Artifact &root = **artifact->artifact;
    MOE_CHECK(MOE_BAD_ARGUMENT, checkTokens(tokens, root));
    *bytes = 0;
    for (const schema::Executable *executable : artifact->executables)
      *bytes = std::max(*bytes, workspaceBytes(*executable, tokens));
    return MOE_OK;
  });
}
