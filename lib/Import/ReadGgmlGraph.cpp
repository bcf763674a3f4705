// Reads a .ggml.json file: a list of tensors, in which an extent of -1 is the
// token count. docs/ggml.md describes the format.

#include "mlir/IR/Verifier.h"
#include "moe/Format/Format.h"
#include "moe/Import/GgmlGraph.h"
#include "moe/Model/FileText.h"
#include "moe/Model/Json.h"
#include "moe/Support/MappedFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace moe {

/// Keeps every product of a tensor's extents and strides within 64 bits.
constexpr double maxElements = 1e12;
constexpr size_t maxTensors = 65536;
constexpr size_t maxNameSize = 256;

static bool convert(const Json &value, bool &result) {
  return value.is_boolean() && (value.get_to(result), true);
}

static bool convert(const Json &value, std::string &result) {
  return value.is_string() && value.get_to(result).size() <= maxNameSize;
}

template <std::integral T>
static bool convert(const Json &value, T &result) {
  bool fits =
      value.is_number_unsigned()
          ? std::in_range<T>(value.get<uint64_t>())
          : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
  return fits && (value.get_to(result), true);
}

template <typename T>
static bool convert(const Json &value, std::optional<T> &result) {
  return convert(value, result.emplace());
}

template <std::ranges::random_access_range List>
static bool convert(const Json &value, List &result) {
  if constexpr (requires { result.resize(0); })
    result.resize(value.size());
  return value.is_array() && value.size() == result.size() &&
         llvm::all_of(llvm::seq(result.size()),
                      [&](size_t i) { return convert(value[i], result[i]); });
}

/// An error's message continues "tensor N has ".
static Result<GgmlTensor> readTensor(const Json &object, std::string name) {
  Status status;
  llvm::StringSet<> known;
  auto read = [&](const char *key, auto &field, bool isRequired,
                  const char *expected) {
    known.insert(key);
    const Json *value = findMember(object, key);
    if (status && (value ? !convert(*value, field) : isRequired))
      status = makeError(value ? "a wrong" : "no", " \"", key, "\"; expected ",
                         expected);
  };

  GgmlTensor tensor{std::move(name)};
  std::optional<std::string> weight;
  const char *text = "a string of at most 256 bytes";
  read("op", tensor.op, true, text);
  read("type", tensor.type, true, text);
  read("name", tensor.name, false, text);
  read("weight", weight, false, text);
  read("extents", tensor.extents, true, "4 integers");
  read("strides", tensor.strides, true, "4 integers");
  read("contiguous", tensor.isContiguous, true, "true or false");
  read("output", tensor.isOutput, false, "true or false");
  read("view_offset", tensor.viewOffset, false, "an integer");
  read("parameters", tensor.parameters, tensor.op != "none", "4 integers");
  read("sources", tensor.sources, false, "a list of indices");
  MOE_TRY(status);
  for (const auto &member : object.items())
    if (!known.contains(member.key()))
      return makeError("the unknown key \"", printable(member.key()), "\"");

  // A port's name must survive a command line and a terminal.
  for (char &byte : tensor.name)
    if ((llvm::isASCII(byte) && !llvm::isPrint(byte)) || byte == '=' ||
        byte == '/')
      byte = '_';
  tensor.isWeight = weight.has_value();
  tensor.name = weight.value_or(tensor.name);
  return tensor;
}

/// Null if nothing is wrong.
static const char *findFault(const GgmlTensor &tensor, size_t index) {
  double elements = 1;
  bool hasTokens = false;
  for (int64_t extent : tensor.extents) {
    if (extent < 1 && (extent != -1 || tensor.isWeight))
      return "an extent that is not positive";
    if (hasTokens && extent != 1)
      return "the token count in another dimension than its slowest";
    hasTokens |= extent == -1;
    elements *= std::abs(static_cast<double>(extent));
  }
  auto isOffset = [](int64_t bytes) {
    return bytes >= 0 && bytes < maxElements;
  };
  if (elements > maxElements || !llvm::all_of(tensor.strides, isOffset) ||
      !isOffset(tensor.viewOffset.value_or(0)))
    return "a size, stride or offset out of range";
  if (!llvm::is_contained({"i8", "i16", "i32", "i64"},
                          llvm::StringRef(tensor.type)) &&
      !findFormat(tensor.type))
    return "an unknown type";
  if (tensor.name.empty())
    return "an empty name";
  if (!llvm::all_of(tensor.op,
                    [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return "an op whose name is not ggml's";
  if (tensor.op != "none" &&
      (tensor.isWeight || (tensor.sources.empty() && tensor.op != "arange")))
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
  Result<Json> list = parseJson(file->text());
  if (!list)
    return refuse("it ", list.error().message);
  if (!list->is_array() || list->size() > maxTensors)
    return refuse("expected a list of at most ", maxTensors, " tensors");

  std::vector<GgmlTensor> tensors;
  llvm::StringSet<> weights;
  for (const Json &object : *list) {
    std::string label = "tensor " + std::to_string(tensors.size());
    Result<GgmlTensor> tensor = readTensor(object, label);
    if (!tensor)
      return refuse(label, " has ", tensor.error().message);
    if (const char *fault = findFault(*tensor, tensors.size()))
      return refuse(label, " has ", fault);
    if (tensor->isWeight && !weights.insert(tensor->name).second)
      return refuse("two weights are named '", printable(tensor->name),
                    "'; give each its own name, by which it is bound");
    tensors.push_back(std::move(*tensor));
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
