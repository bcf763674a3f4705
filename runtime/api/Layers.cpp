#include "api/Boundary.h"

using namespace moe;
using namespace moe::runtime;

template <typename Source>
static moe_status bindLayer(const std::shared_ptr<Context> &context,
                            uint32_t index, const Source &source,
                            moe_layer **layer) {
  auto entry = findLayer(*context->executable, index);
  MOE_CHECK(MOE_BAD_ARGUMENT, entry);
  auto weights = findWeights(*context->executable, **entry, source);
  MOE_CHECK(MOE_BAD_WEIGHTS, weights);
  auto bound = Layer::bind(context, **entry, *weights);
  MOE_CHECK(MOE_DEVICE_ERROR, bound);
  *layer = new moe_layer{std::move(*bound)};
  return MOE_OK;
}

moe_status moe_model_open(const char *path, moe_model **model) {
  return withoutExceptions([&] {
    MOE_REQUIRE(model);
    *model = nullptr;
    MOE_REQUIRE(path);
    auto opened = Model::open(path);
    MOE_CHECK(MOE_BAD_WEIGHTS, opened);
    *model = new moe_model{std::move(*opened)};
    return MOE_OK;
  });
}

void moe_model_release(moe_model *model) { delete model; }

moe_status moe_layer_bind_model(moe_context *context, uint32_t index,
                                const moe_model *model, moe_layer **layer) {
  return withoutExceptions([&] {
    MOE_REQUIRE(layer);
    *layer = nullptr;
    MOE_REQUIRE(context);
    MOE_REQUIRE(model);
    MOE_CHECK(MOE_BAD_WEIGHTS, checkSameBlock(**context->context->artifact,
                                              index, *model->model));
    moe_status status = bindLayer(context->context, index, model->model, layer);
    model->model->releasePages();
    return status;
  });
}

moe_status moe_layer_bind_memory(moe_context *context, uint32_t index,
                                 const moe_tensor *const *tensors, size_t count,
                                 moe_layer **layer) {
  return withoutExceptions([&] {
    MOE_REQUIRE(layer);
    *layer = nullptr;
    MOE_REQUIRE(context);
    std::vector<moe_tensor> given;
    for (size_t i = 0; i < count; ++i) {
      MOE_REQUIRE(tensors);
      MOE_REQUIRE(tensors[i]);
      Result<moe_tensor> tensor = readStruct(tensors[i]);
      MOE_CHECK(MOE_BAD_ARGUMENT, tensor);
      given.push_back(*tensor);
    }
    MOE_CHECK(MOE_BAD_WEIGHTS,
              checkSameBlock(**context->context->artifact, index, given));
    return bindLayer(context->context, index, given, layer);
  });
}

moe_status moe_layer_bind_packed(moe_context *context, uint32_t index,
                                 const void *const *weights, size_t count,
                                 moe_layer **layer) {
  return withoutExceptions([&] {
    MOE_REQUIRE(layer);
    *layer = nullptr;
    MOE_REQUIRE(context);
    if (count)
      MOE_REQUIRE(weights);
    auto entry = findLayer(*context->context->executable, index);
    MOE_CHECK(MOE_BAD_ARGUMENT, entry);
    auto bound = Layer::bindPacked(context->context, **entry, {weights, count});
    MOE_CHECK(MOE_BAD_ARGUMENT, bound);
    *layer = new moe_layer{std::move(*bound)};
    return MOE_OK;
  });
}

void moe_layer_release(moe_layer *layer) { delete layer; }

moe_status moe_layer_run(moe_layer *layer, const moe_run_args *args) {
  return withoutExceptions([&] {
    MOE_REQUIRE(layer);
    MOE_REQUIRE(args);
    Result<moe_run_args> given = readStruct(args);
    MOE_CHECK(MOE_BAD_ARGUMENT, given);
    MOE_CHECK(MOE_BAD_ARGUMENT, layer->layer->check(*given));
    MOE_CHECK(MOE_DEVICE_ERROR, layer->layer->enqueue(*given));
    return MOE_OK;
  });
}
