#include "Pattern.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>

namespace moe::ggml {

constexpr int64_t tokenCount = -1;

std::string toLower(std::string text) {
  for (char &letter : text)
    if (letter >= 'A' && letter <= 'Z')
      letter += 'a' - 'A';
  return text;
}

bool Pattern::Shape::hasTokens() const {
  return std::ranges::count(extents, tokenCount) != 0;
}

Pattern::Entry Pattern::makeEntry(const Block &block, const Tensor *tensor) {
  Entry entry{isWeight(tensor) ? Role::Weight : Role::Input, tensor->type,
              nullptr, tensor->viewOffset};
  entry.sources.fill(-1);
  if (block.isLeaf(tensor))
    return entry;
  entry.role = Role::Node;
  entry.op = api.op_desc(tensor);
  entry.isAlias = tensor->viewSource != nullptr;
  entry.parameters = tensor->parameters;
  for (size_t i = 0; i < entry.sources.size(); ++i)
    if (const Tensor *source = tensor->sources[i]; source && source != tensor)
      entry.sources[i] = block.indexOf(source);
  return entry;
}

Result<Pattern> Pattern::of(const Block &block) {
  Pattern pattern;
  for (const Tensor *tensor : block.tensors) {
    Entry entry = makeEntry(block, tensor);
    Shape shape{tensor->extents, tensor->strides, api.is_contiguous(tensor)};
    if (entry.role == Role::Input && !shape.isContiguous) {
      // The kernels get a dense copy.
      shape.isContiguous = true;
      shape.strides[0] = api.type_size(tensor->type);
      for (size_t i = 1; i < shape.strides.size(); ++i)
        shape.strides[i] = shape.strides[i - 1] * shape.extents[i - 1];
    }

    if (entry.role == Role::Input || isOp(tensor, "REPEAT") ||
        std::ranges::any_of(entry.sources, [&](int source) {
          return source >= 0 && pattern.shapes[source].hasTokens();
        })) {
      int slowest = 3;
      while (slowest > 0 && shape.extents[slowest] == 1)
        --slowest;
      if (shape.extents[slowest] != block.tokens)
        return makeError("a value in the block has no row for each token");
      shape.extents[slowest] = tokenCount;
      std::ranges::fill(std::span(shape.strides).subspan(slowest + 1), 0);
    }
    pattern.entries.push_back(entry);
    pattern.shapes.push_back(shape);
  }
  return pattern;
}

bool Pattern::matches(const Block &block) const {
  if (block.tensors.size() != entries.size())
    return false;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Tensor *tensor = block.tensors[i];
    if (makeEntry(block, tensor) != entries[i])
      return false;
    for (size_t axis = 0; axis < tensor->extents.size(); ++axis) {
      int64_t extent = shapes[i].extents[axis];
      extent = extent == tokenCount ? block.tokens : extent;
      bool strideMatters = extent > 1 && entries[i].role != Role::Input;
      if (tensor->extents[axis] != extent ||
          (strideMatters && tensor->strides[axis] != shapes[i].strides[axis]))
        return false;
    }
  }
  return true;
}

void Pattern::resize(Tensor &copy, size_t index, int64_t tokens) const {
  copy.extents = shapes[index].extents;
  copy.strides = shapes[index].strides;
  std::ranges::replace(copy.extents, tokenCount, tokens);
  for (size_t axis = 1; axis < copy.strides.size(); ++axis)
    if (copy.strides[axis] == 0)
      copy.strides[axis] = copy.strides[axis - 1] * copy.extents[axis - 1];
}

std::string Pattern::toJson(const std::string &suffix) const {
  std::string text;
  int weights = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry &entry = entries[i];
    nlohmann::ordered_json tensor = {
        {"op", entry.op ? toLower(entry.op) : "none"},
        {"type", toLower(api.type_name(entry.type))},
        {"extents", shapes[i].extents},
        {"strides", shapes[i].strides},
        {"contiguous", shapes[i].isContiguous}};
    if (entry.role == Role::Weight)
      tensor["weight"] = std::to_string(weights++) + suffix;
    if (entry.role == Role::Node)
      tensor["parameters"] = std::span(entry.parameters).first(4);
    if (entry.isAlias || entry.viewOffset)
      tensor["view_offset"] = entry.viewOffset;
    for (int source : entry.sources)
      if (source >= 0)
        tensor["sources"].push_back(source);
    text += (i ? ",\n " : "[") + tensor.dump();
  }
  return text + "]\n";
}

} // namespace moe::ggml
