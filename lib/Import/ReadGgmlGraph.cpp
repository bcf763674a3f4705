// Reads the graph of one block as the ggml plug-in writes it: a JSON list of
// tensors, in which an extent of -1 is the token count.

#include "mlir/IR/Verifier.h"
#include "moe/Format/Format.h"
#include "moe/Import/GgmlGraph.h"
#include "moe/Support/MappedFile.h"
#include "llvm/Support/JSON.h"

namespace json = llvm::json;

namespace moe {

/// Keeps every product of a tensor's extents and strides within 64 bits.
constexpr double maxElements = 1e12;

template <typename T>
static bool mapFour(json::ObjectMapper &object, llvm::StringLiteral key,
                    std::array<T, 4> &four, json::Path path) {
  std::vector<int64_t> values;
  if (!object.map(key, values))
    return false;
  if (values.size() != four.size()) {
    path.field(key).report("expected 4 integers");
    return false;
  }
  llvm::copy(values, four.begin());
  return true;
}

static bool readTensor(const json::Value &value, GgmlTensor &tensor,
                       json::Path path) {
  json::ObjectMapper object(value, path);
  std::optional<std::string> weight;
  std::vector<uint64_t> sources;
  if (!object || !object.map("op", tensor.op) ||
      !object.map("type", tensor.type) ||
      !mapFour(object, "extents", tensor.extents, path) ||
      !mapFour(object, "strides", tensor.strides, path) ||
      !object.map("contiguous", tensor.isContiguous) ||
      !object.map("weight", weight) ||
      !object.map("view_offset", tensor.viewOffset) ||
      (tensor.op != "none" &&
       !(mapFour(object, "parameters", tensor.parameters, path) &&
         object.map("sources", sources))))
    return false;
  tensor.sources.assign(sources.begin(), sources.end());
  tensor.isWeight = weight.has_value();
  tensor.name = weight.value_or(tensor.name);
  return true;
}

/// Null if nothing is wrong.
static const char *findFault(const GgmlTensor &tensor, size_t index) {
  double elements = 1;
  for (int64_t extent : tensor.extents) {
    if (extent < 1 && (extent != -1 || tensor.isWeight))
      return "an extent that is not positive";
    elements *= std::abs(static_cast<double>(extent));
  }
  auto isOffset = [](int64_t bytes) {
    return bytes >= 0 && bytes < maxElements;
  };
  if (elements > maxElements || !llvm::all_of(tensor.strides, isOffset) ||
      !isOffset(tensor.viewOffset.value_or(0)))
    return "a size, stride or offset out of range";
  if (tensor.type != "i32" && !findFormat(tensor.type))
    return "an unknown type";
  if (tensor.op != "none" && (tensor.isWeight || tensor.sources.empty()))
    return "an op, but is a leaf";
  if (llvm::any_of(tensor.sources, [&](size_t i) { return i >= index; }))
    return "a source that does not precede it";
  return nullptr;
}

static GgmlGraph withTokens(std::vector<GgmlTensor> tensors, int64_t tokens) {
  for (GgmlTensor &tensor : tensors)
    llvm::replace(tensor.extents, int64_t{-1}, tokens);
  return {tokens, std::move(tensors)};
}

Result<mlir::OwningOpRef<mlir::ModuleOp>>
readGgmlGraph(mlir::MLIRContext &context, const std::string &path) {
  Result<MappedFile> file = MappedFile::open(path);
  MOE_TRY(file);
  auto refuse = [&](const auto &...reason) {
    return makeError("'", path, "' is not a ggml graph: ", reason...);
  };
  // The parser recurses, and a graph nests three deep.
  int depth = 0;
  for (char letter : file->text())
    if ((depth += llvm::is_contained({'[', '{'}, letter) -
                  llvm::is_contained({']', '}'}, letter)) > 3 ||
        depth < 0)
      return refuse("its brackets are out of place");
  llvm::Expected<json::Value> parsed = json::parse(file->text());
  if (!parsed)
    return refuse(toString(parsed.takeError()));
  const json::Array *list = parsed->getAsArray();
  if (!list)
    return refuse("expected a list of tensors");

  std::vector<GgmlTensor> tensors;
  for (auto [index, value] : llvm::enumerate(*list)) {
    std::string name = "tensor " + std::to_string(index);
    json::Path::Root root(name);
    GgmlTensor &tensor = tensors.emplace_back(GgmlTensor{name});
    if (!readTensor(value, tensor, root))
      return refuse(toString(root.getError()));
    if (const char *fault = findFault(tensor, index))
      return refuse(name, " has ", fault);
  }
  if (tensors.empty() || tensors.back().op == "none")
    return refuse("it computes nothing");

  auto module =
      convertGgmlGraph(context, withTokens(tensors, 2), withTokens(tensors, 3));
  if (mlir::failed(mlir::verify(*module)))
    return refuse("its ops do not fit together");
  return module;
}

} // namespace moe
