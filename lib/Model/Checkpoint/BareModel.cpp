// One safetensors file: the weights of a graph, under the graph's own names.

#include "BareModel.h"

#include "Safetensors.h"
#include "moe/Format/Format.h"
#include "moe/Model/FileText.h"

namespace moe::checkpoint {

namespace {
class BareModel : public Model {
public:
  explicit BareModel(const std::string &path) : Model(path) {}

  Status load();

  bool isBare() const override { return true; }
  std::vector<std::string> listKeys(std::string_view) const override {
    return {};
  }
  std::optional<Metadata> findMetadata(std::string_view,
                                       int64_t) const override {
    return std::nullopt;
  }
};
} // namespace

/// Any other type gets a name that no weight has.
static std::string getTypeName(const std::string &stored) {
  for (auto [theirs, ours] :
       {std::pair("F32", "f32"), std::pair("F16", "f16"),
        std::pair("BF16", "bf16"), std::pair("I32", "i32")})
    if (stored == theirs)
      return ours;
  return "safetensors' " + printable(stored);
}

Status BareModel::load() {
  Result<std::span<const uint8_t>> bytes = mapFile(getPath());
  MOE_TRY(bytes);
  Result<StoredTensors> stored = parseSafetensors(*bytes);
  if (!stored)
    return makeError("'", getPath(), "' ", stored.error().message);
  for (const auto &[name, tensor] : *stored) {
    std::string type = getTypeName(tensor.type);
    tensors[name] = {name, tensor.shape, type, findFormat(type),
                     TensorData(tensor.bytes.data(), tensor.bytes.size())};
  }
  return {};
}

Result<std::unique_ptr<Model>> openBareFile(const std::string &path) {
  auto model = std::make_unique<BareModel>(path);
  MOE_TRY(model->load());
  return std::unique_ptr<Model>(std::move(model));
}

} // namespace moe::checkpoint
