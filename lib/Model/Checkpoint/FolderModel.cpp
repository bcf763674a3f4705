// A Hugging Face folder: config.json, and one or more safetensors files.

#include "FolderModel.h"

#include "Blocks.h"
#include "moe/Model/FileText.h"

#include <climits>
#include <filesystem>
#include <set>

namespace moe::checkpoint {

namespace fs = std::filesystem;

static constexpr const char *configName = "config.json";
static constexpr const char *modelOptName = "hf_quant_config.json";
static constexpr const char *singleName = "model.safetensors";
static constexpr const char *indexName = "model.safetensors.index.json";

namespace {
class FolderModel : public Model {
public:
  explicit FolderModel(const std::string &path) : Model(path) {}

  Status load();

  bool isCheckpoint() const override { return true; }

  std::vector<std::string> listKeys(std::string_view prefix) const override {
    return listNames(config.metadata, prefix);
  }

  std::optional<Metadata> findMetadata(std::string_view key,
                                       int64_t layer) const override {
    auto found = config.metadata.find(key);
    if (found == config.metadata.end())
      return std::nullopt;
    const std::vector<Metadata> &values = found->second;
    return layer > 0 && layer < std::ssize(values) ? values[layer]
                                                   : values.front();
  }

private:
  std::string pathOf(const std::string &name) const {
    return (fs::path(getPath()) / name).string();
  }
  /// True even for a link whose target is gone.
  bool has(const std::string &name) const {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(pathOf(name), ignored));
  }
  std::set<std::string> list(std::string_view extension) const;
  Status checkLink(const std::string &name) const;
  template <typename T>
  Result<T> readText(const std::string &name,
                     Result<T> (*parse)(std::string_view)) const;

  Result<StoredTensors> readShard(const std::string &name);
  Result<StoredTensors> readIndexed();
  Result<StoredTensors> readTensors();
  Error explainNoConfig() const;

  Config config;
};
} // namespace

template <typename T>
static Result<T> blame(const std::string &path, Result<T> result) {
  if (!result)
    return makeError("'", path, "' ", result.error().message);
  return result;
}

std::set<std::string> FolderModel::list(std::string_view extension) const {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(getPath(), error), end;
       !error && entry != end; entry.increment(error))
    if (entry->path().extension() == extension)
      names.insert(entry->path().filename().string());
  return names;
}

/// In the hub's cache every file is a link, which a plain copy breaks.
Status FolderModel::checkLink(const std::string &name) const {
  std::error_code error;
  fs::path target = fs::read_symlink(pathOf(name), error);
  if (!error && !fs::exists(pathOf(name), error) && !error)
    return makeError("'", pathOf(name), "' is a link to '",
                     printable(target.string(), PATH_MAX),
                     "', which is missing; download the model again, or copy ",
                     "it with 'cp -L'");
  return {};
}

template <typename T>
Result<T> FolderModel::readText(const std::string &name,
                                Result<T> (*parse)(std::string_view)) const {
  MOE_TRY(checkLink(name));
  Result<MappedFile> file = MappedFile::open(pathOf(name));
  MOE_TRY(file);
  return blame(pathOf(name), parse(file->text()));
}

Result<StoredTensors> FolderModel::readShard(const std::string &name) {
  MOE_TRY(checkLink(name));
  Result<std::span<const uint8_t>> bytes = mapFile(pathOf(name));
  MOE_TRY(bytes);
  return blame(pathOf(name), parseSafetensors(*bytes));
}

Result<StoredTensors> FolderModel::readIndexed() {
  Result<ShardIndex> index = readText(indexName, parseShardIndex);
  MOE_TRY(index);
  std::set<std::string> shards;
  for (const auto &[tensor, shard] : *index)
    shards.insert(shard);
  std::set<std::string> missing = shards;
  std::erase_if(missing, [&](const std::string &name) { return has(name); });
  if (!missing.empty())
    return makeError("shard '", pathOf(*missing.begin()), "' is missing; the ",
                     "folder has ", shards.size() - missing.size(), " of the ",
                     shards.size(), " that ", indexName, " lists");

  StoredTensors all;
  for (const std::string &shard : shards) {
    Result<StoredTensors> part = readShard(shard);
    MOE_TRY(part);
    // The index decides among copies of a tensor.
    std::erase_if(*part, [&](const auto &tensor) {
      auto listed = index->find(tensor.first);
      return listed != index->end() && listed->second != shard;
    });
    all.merge(*part);
    if (!part->empty())
      return makeError("'", pathOf(shard), "' repeats the tensor '",
                       printable(part->begin()->first), "'");
  }
  for (const auto &[tensor, shard] : *index)
    if (!all.contains(tensor))
      return makeError("'", pathOf(shard), "' lacks the tensor '",
                       printable(tensor), "' that ", indexName,
                       " puts there; download both again");
  return all;
}

Result<StoredTensors> FolderModel::readTensors() {
  // Transformers looks in this order too.
  if (has(singleName))
    return readShard(singleName);
  if (has(indexName))
    return readIndexed();
  std::set<std::string> others = list(".safetensors");
  if (others.size() == 1 && others.begin()->find("-of-") == std::string::npos)
    return readShard(*others.begin());
  if (!others.empty())
    return makeError("'", pathOf(indexName), "' is missing, which lists the ",
                     "shards; download it");
  return makeError("'", getPath(), "' has no safetensors file",
                   list(".bin").empty()
                       ? "; download the weights"
                       : "; PyTorch's .bin files are not supported, so save "
                         "the model again with transformers");
}

Error FolderModel::explainNoConfig() const {
  std::set<std::string> ggufs = list(".gguf");
  std::string fix = "give a Hugging Face folder or a GGUF file";
  if (has("snapshots"))
    fix = "give one of the folders in '" + pathOf("snapshots") + "'";
  else if (!ggufs.empty())
    fix = "give a GGUF file, such as '" + pathOf(*ggufs.begin()) + "'";
  return makeError("'", getPath(), "' is a folder with no ", configName, "; ",
                   fix);
}

Status FolderModel::load() {
  if (!has(configName))
    return explainNoConfig();
  Result<Config> parsed = readText(configName, parseConfig);
  MOE_TRY(parsed);
  config = std::move(*parsed);
  if (config.quantization.empty() && has(modelOptName)) {
    Result<Quantization> beside = readText(modelOptName, parseModelOptConfig);
    MOE_TRY(beside);
    config.quantization = *beside;
  }
  Result<StoredTensors> stored = readTensors();
  MOE_TRY(stored);
  Result<ModelTensors> blocks =
      blame(getPath(), presentBlocks(config, *stored));
  MOE_TRY(blocks);
  tensors = std::move(*blocks);
  return {};
}

Result<std::unique_ptr<Model>> openFolder(const std::string &path) {
  auto model = std::make_unique<FolderModel>(path);
  MOE_TRY(model->load());
  return std::unique_ptr<Model>(std::move(model));
}

} // namespace moe::checkpoint
