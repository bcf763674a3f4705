// A model in one GGUF file, or in the shards that gguf-split makes of one.

#include "GgufModel.h"

#include "GgufFile.h"
#include "moe/Model/FileText.h"

#include <filesystem>
#include <iomanip>

namespace moe {

namespace {
class GgufModel : public Model {
public:
  explicit GgufModel(const std::string &path) : Model(path) {}

  Status load();

  std::vector<std::string> listKeys(std::string_view prefix) const override {
    return listNames(shards.front().metadata, prefix);
  }

  std::optional<Metadata> findMetadata(std::string_view key,
                                       int64_t layer) const override {
    return shards.front().findMetadata(key, layer);
  }

private:
  Status addShard(const std::string &path);
  Status addLaterShards(int64_t count);

  std::vector<GgufFile> shards;
};
} // namespace

static std::string shardSuffix(int64_t index, int64_t count) {
  std::ostringstream suffix;
  suffix << std::setfill('0') << '-' << std::setw(5) << index + 1 << "-of-"
         << std::setw(5) << count << ".gguf";
  return suffix.str();
}

Status GgufModel::addShard(const std::string &path) {
  Result<std::span<const uint8_t>> file = mapFile(path);
  MOE_TRY(file);
  Result<GgufFile> shard = GgufFile::parse(*file);
  if (!shard)
    return makeError("'", path, "' ", shard.error().message);
  for (const ModelTensor &tensor : shard->tensors)
    if (!tensors.emplace(tensor.name, tensor).second)
      return makeError("'", path, "' repeats the tensor '",
                       printable(tensor.name), "'");
  shards.push_back(std::move(*shard));
  return {};
}

Status GgufModel::addLaterShards(int64_t count) {
  const std::string &first = getPath();
  std::string suffix = shardSuffix(0, count);
  Result<int64_t> number = getInteger("split.no", 0, 0);
  MOE_TRY(number);
  if (*number != 0)
    return makeError("'", first, "' is a later shard of a split model; give ",
                     "the first, whose name ends in '", suffix, "'");
  if (!first.ends_with(suffix))
    return makeError("'", first, "' is the first of ", count,
                     " shards, so its ", "name must end in '", suffix,
                     "' for the rest to be found");

  std::string stem = first.substr(0, first.size() - suffix.size());
  for (int64_t index = 1; index < count; ++index) {
    std::string path = stem + shardSuffix(index, count);
    std::error_code error;
    if (!std::filesystem::exists(path, error) && !error)
      return makeError("shard ", index + 1, " of ", count, " is missing: '",
                       path, "'");
    MOE_TRY(addShard(path));
    if (shards.back().findMetadata("split.no", 0) != Metadata(index) ||
        shards.back().findMetadata("split.count", 0) != Metadata(count))
      return makeError("'", path, "' is not shard ", index + 1, " of ", count,
                       ", as its name says");
  }

  Result<int64_t> total =
      getInteger("split.tensors.count", 0, std::ssize(tensors));
  MOE_TRY(total);
  if (*total != std::ssize(tensors))
    return makeError("'", first, "' promises ", *total, " tensors, but its ",
                     "shards hold ", tensors.size());
  return {};
}

Status GgufModel::load() {
  MOE_TRY(addShard(getPath()));
  Result<int64_t> count = getInteger("split.count", 0, 1);
  MOE_TRY(count);
  return *count > 1 ? addLaterShards(*count) : Status();
}

Result<std::unique_ptr<Model>> openGgufModel(const std::string &path) {
  auto model = std::make_unique<GgufModel>(path);
  MOE_TRY(model->load());
  return std::unique_ptr<Model>(std::move(model));
}

} // namespace moe
