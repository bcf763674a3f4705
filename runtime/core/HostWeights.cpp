#include "core/HostWeights.h"

#include "moe/Support/Shape.h"

#include <algorithm>

using namespace moe;
using namespace moe::runtime;

static Status checkTensor(const ModelTensor &tensor,
                          const schema::Weight &weight) {
  std::span shape(weight.shape()->data(), weight.shape()->size());
  if (tensor.typeName != weight.format()->string_view() ||
      !tensor.hasShape(shape))
    return makeError("tensor ", tensor.name, " is ", tensor.typeName, " ",
                     formatShape(tensor.shape), ", but the artifact expects ",
                     weight.format()->str(), " ", formatShape(shape));
  if (tensor.data.size() != weightBytes(weight))
    return makeError("tensor ", tensor.name, " has ", tensor.data.size(),
                     " bytes, but its type and shape take ",
                     weightBytes(weight));
  return {};
}

/// `find` gives the tensor of a name, or null.
template <typename Find>
static Result<HostWeights> collect(const schema::Executable &executable,
                                   const schema::Layer &layer, Find find) {
  const auto &weights = *executable.programs()->Get(layer.program())->weights();
  HostWeights found;
  for (uint32_t i = 0; i < weights.size(); ++i) {
    std::string_view name = layer.tensors()->Get(i)->string_view();
    const ModelTensor *tensor = find(name);
    if (!tensor)
      return makeError("tensor ", name, " is missing");
    MOE_TRY(checkTensor(*tensor, *weights[i]));
    found.data.push_back(tensor->data);
  }
  return found;
}

static Error mismatch(const Model &model, const Error &cause) {
  return makeError(model.getPath(),
                   " does not match the artifact: ", cause.message,
                   "; compile this model");
}

Status runtime::checkArchitecture(const schema::Artifact &artifact,
                                  const Model &model) {
  if (!artifact.architecture())
    return {};
  // Equal tensors do not make equal blocks: the name implies the gating.
  Result<std::string> architecture = model.getString("general.architecture");
  MOE_TRY(architecture);
  if (*architecture != artifact.architecture()->string_view())
    return mismatch(model, makeError("its architecture is ", *architecture,
                                     ", not ", artifact.architecture()->str()));
  return {};
}

Result<HostWeights>
runtime::findWeights(const schema::Executable &executable,
                     const schema::Layer &layer,
                     const std::shared_ptr<const Model> &model) {
  auto found = collect(executable, layer, [&](std::string_view name) {
    return model->findTensor(name);
  });
  if (!found)
    return mismatch(*model, found.error());
  found->owner = model;
  return found;
}

Result<HostWeights> runtime::findWeights(const schema::Executable &executable,
                                         const schema::Layer &layer,
                                         std::span<const moe_tensor> tensors) {
  std::vector<ModelTensor> given;
  for (const moe_tensor &tensor : tensors) {
    if (!tensor.name || !tensor.type || !tensor.data ||
        (tensor.rank && !tensor.shape))
      return makeError("tensor ", given.size(),
                       " lacks its name, type, shape or data");
    given.push_back(
        {tensor.name,
         {tensor.shape, tensor.shape + tensor.rank},
         tensor.type,
         nullptr,
         {static_cast<const uint8_t *>(tensor.data), tensor.bytes}});
  }
  return collect(executable, layer, [&](std::string_view name) {
    auto match = std::ranges::find(given, name, &ModelTensor::name);
    return match == given.end() ? nullptr : &*match;
  });
}
