#include "Fuzzer.h"

#include "moe/Format/Format.h"
#include "moe/Support/Checked.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace fs = std::filesystem;

namespace moe::fuzz {

void require(bool promise, std::source_location where) {
  if (promise)
    return;
  std::cerr << where.file_name() << ':' << where.line() << ": broken promise\n";
  std::abort();
}

const std::string &getFolder() {
  static const struct Folder {
    std::string path = fs::temp_directory_path() / "moe-fuzz-XXXXXX";
    Folder() { require(mkdtemp(path.data()) != nullptr); }
    ~Folder() { fs::remove_all(path); }
  } folder;
  return folder.path;
}

std::string writeFile(const std::string &name, std::string_view contents) {
  std::string path = getFolder() + "/" + name;
  require(bool(std::ofstream(path, std::ios::binary) << contents));
  return path;
}

/// The first and the last row reach both ends of what the tensor is made from.
static Status exerciseTensor(const ModelTensor &tensor) {
  if (!tensor.format || tensor.data.size() == 0)
    return {};
  const Format &format = *tensor.format;
  std::optional<int64_t> elements = Checked::product(tensor.shape).get();
  require(elements && *elements % format.blockSize == 0);
  size_t size = format.rowBytes(*elements);
  require(tensor.data.size() == size);

  std::vector<uint8_t> scratch;
  std::vector<float> values(format.blockSize);
  for (size_t offset : {size_t{0}, size - format.blockBytes}) {
    auto block = tensor.data.read(offset, format.blockBytes, scratch);
    MOE_TRY(block);
    format.decode(*block, values);
  }
  return {};
}

Status exerciseModel(const std::string &path) {
  Result<std::unique_ptr<Model>> opened = Model::open(path);
  MOE_TRY(opened);
  const Model &model = **opened;
  Result<std::string> architecture = model.getString("general.architecture");
  MOE_TRY(architecture);
  for (int64_t layer : {0, 1}) {
    for (const char *key : {".block_count", ".expert_count"})
      MOE_TRY(model.getInteger(*architecture + key, layer));
    MOE_TRY(model.getFloat(*architecture + ".expert_weights_scale", layer, 1));
    for (const char *stem :
         {"ffn_gate_inp", "ffn_gate_inp_shexp", "exp_probs_b", "ffn_gate_exps",
          "ffn_up_exps", "ffn_gate_up_exps", "ffn_down_exps", "ffn_gate_shexp",
          "ffn_up_shexp", "ffn_down_shexp"})
      for (const char *kind : {".weight", ".bias"})
        if (const ModelTensor *tensor = model.findTensor(
                "blk." + std::to_string(layer) + "." + stem + kind))
          MOE_TRY(exerciseTensor(*tensor));
  }
  return {};
}

} // namespace moe::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // A seed that is refused would leave the code behind that check unreached.
  static const bool mustAccept = std::getenv("MOE_FUZZ_MUST_ACCEPT");
  moe::Status status = moe::fuzz::exercise({data, size});
  if (mustAccept && !status)
    std::cerr << status.error().message << '\n';
  moe::fuzz::require(status ||
                     (!mustAccept && !status.error().message.empty()));
  for (const fs::path &file : fs::directory_iterator(moe::fuzz::getFolder()))
    fs::remove(file);
  return 0;
}
