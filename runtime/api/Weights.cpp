// Packs weights into memory that the caller owns.

#include "api/Boundary.h"
#include "core/Loader.h"

using namespace moe;
using namespace moe::runtime;

static Result<const schema::Weight *>
findWeight(const Context &context, uint32_t index, size_t position) {
  auto layer = findLayer(*context.executable, index);
  MOE_TRY(layer);
  const auto &weights = *programOf(*context.executable, **layer).weights();
  if (position >= weights.size())
    return makeError("layer ", index, " has ", weights.size(),
                     " weights, so none at position ", position);
  return weights[position];
}

static Status checkTarget(const Device &device, const schema::Weight &weight,
                          const TensorData &data, const moe_pack_args &args) {
  const moe_tensor &source = *args.source;
  MOE_TRY(checkWeightAddress(device, weight, source.name, args.packed));
  uint64_t bytes = loadedBytes(weight);
  if (args.packed_bytes < bytes)
    return makeError("weight ", source.name, " takes ", bytes,
                     " bytes, and there is room for ", args.packed_bytes);
  auto target = reinterpret_cast<uintptr_t>(args.packed);
  auto begin = reinterpret_cast<uintptr_t>(source.data);
  bool overlaps = target < begin + source.bytes && begin < target + bytes;
  if (overlaps && (target != begin || data.size() != source.bytes))
    return makeError("the memory for weight ", source.name,
                     " overlaps its source; to pack in place, give both the "
                     "same address, and only the artifact's experts");
  return {};
}

static Status pack(const Context &context, const schema::Weight &weight,
                   const moe_pack_args &args) {
  moe_tensor tensor = *args.source;
  auto source =
      args.source_on_device ? Loader::Source::Device : Loader::Source::Host;
  // The host transposes, from memory that stays as it is meanwhile.
  std::vector<uint8_t> onHost;
  if (needsTurning(weight, tensor.column_major) &&
      (tensor.data == args.packed ||
       (args.source_on_device && !context.device->isHost()))) {
    onHost.resize(tensor.bytes);
    MOE_TRY(context.device->read(onHost.data(), tensor.data, tensor.bytes));
    tensor.data = onHost.data();
    source = Loader::Source::Host;
  }
  Result<TensorData> data = readWeight(weight, tensor);
  MOE_TRY(data);
  return Loader(context, data->size(), source)
      .loadInto(static_cast<std::byte *>(args.packed), weight, *data);
}

moe_status moe_weight_packed_bytes(const moe_context *context, uint32_t layer,
                                   size_t position, uint64_t *bytes) {
  return withoutExceptions([&] {
    MOE_REQUIRE(context);
    MOE_REQUIRE(bytes);
    auto weight = findWeight(*context->context, layer, position);
    MOE_CHECK(MOE_BAD_ARGUMENT, weight);
    bool isChanged = (*weight)->packing() || (*weight)->turned();
    *bytes = isChanged ? loadedBytes(**weight) : 0;
    return MOE_OK;
  });
}

moe_status moe_weight_pack(moe_context *context, const moe_pack_args *args) {
  return withoutExceptions([&] {
    MOE_REQUIRE(context);
    MOE_REQUIRE(args);
    Result<moe_pack_args> given = readStruct(args);
    MOE_CHECK(MOE_BAD_ARGUMENT, given);
    MOE_REQUIRE(args->source);
    Result<moe_tensor> source = readStruct(args->source);
    MOE_CHECK(MOE_BAD_ARGUMENT, source);
    given->source = &*source;
    const Context &owner = *context->context;
    auto weight = findWeight(owner, given->layer, given->position);
    MOE_CHECK(MOE_BAD_ARGUMENT, weight);
    auto data = readWeight(**weight, *source);
    MOE_CHECK(MOE_BAD_WEIGHTS, data);
    MOE_CHECK(MOE_BAD_ARGUMENT,
              checkTarget(*owner.device, **weight, *data, *given));
    MOE_CHECK(MOE_DEVICE_ERROR, pack(owner, **weight, *given));
    return MOE_OK;
  });
}
