#include "Sample.h"

#include "Memory.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace moe::ggml {

static Error noRoom() { return makeError("there is no room to try the block"); }

Sample::Sample(size_t capacity)
    : nodes(api.graph_overhead_custom(capacity, false) / api.tensor_overhead() +
            1),
      graph(api.new_graph_custom(nodes.get(), capacity, false)) {}

Result<std::unique_ptr<Sample>> Sample::make(const Block &block,
                                             const Pattern &pattern,
                                             Device *device, int64_t tokens,
                                             int copies) {
  auto sample = std::make_unique<Sample>(block.tensors.size() * copies);
  sample->tokens = tokens;
  for (int copy = 0; copy < copies; ++copy)
    MOE_TRY(sample->add(block, pattern, device));
  Allocator *allocator = api.gallocr_new(api.backend_dev_buffer_type(device));
  sample->memory.emplace_back(allocator, api.gallocr_free);
  if (!api.gallocr_alloc_graph(allocator, sample->graph))
    return noRoom();
  // ggml aborts if its pools cannot grow, by about two of these values.
  constexpr uint64_t forLibraries = 128 << 20;
  uint64_t largest = 0;
  for (const Tensor &tensor : sample->tensors)
    largest = std::max(largest, api.nbytes(&tensor));
  if (isGpu(device) && measureFreeBytes(device) < forLibraries + 2 * largest)
    return noRoom();
  sample->graph->id = tokens;
  return sample;
}

/// Ids are distinct in a row. Activations have both signs, and routing weights,
/// which may be divided by their sum, only one.
Status Sample::fill(Tensor &input, const Block &block, Device *device) {
  std::string_view type = api.type_name(input.type);
  if (type != "f32" && type != "i32")
    return makeError("the block has an input of ", type);
  std::vector<int32_t> experts(block.experts->extents[2]);
  std::iota(experts.begin(), experts.end(), 0);
  size_t width = input.extents[0];
  std::uniform_real_distribution<float> number(
      input.extents[0] == block.experts->extents[0] ? -1 : 0.125, 1);
  std::vector<int32_t> words(api.nbytes(&input) / sizeof(int32_t));
  for (size_t i = 0; i < words.size(); ++i) {
    if (type == "i32" && i % width == 0)
      std::ranges::shuffle(experts, random);
    words[i] = type == "i32" ? experts[i % width % experts.size()]
                             : std::bit_cast<int32_t>(number(random));
  }

  // Views of an input that is a view count from the start of what that views.
  input.buffer =
      api.backend_buft_alloc_buffer(api.backend_dev_buffer_type(device),
                                    input.viewOffset + api.nbytes(&input));
  if (!input.buffer)
    return noRoom();
  memory.emplace_back(input.buffer, api.backend_buffer_free);
  input.data =
      static_cast<std::byte *>(api.backend_buffer_get_base(input.buffer)) +
      input.viewOffset;
  api.backend_tensor_set(&input, words.data(), 0, api.nbytes(&input));
  Tensor &whole = tensors.emplace_back(input);
  whole.data = api.backend_buffer_get_base(input.buffer);
  input.viewSource = &whole;
  return {};
}

Status Sample::add(const Block &block, const Pattern &pattern, Device *device) {
  std::vector<Tensor *> copies;
  for (Tensor *tensor : block.tensors) {
    bool isLeaf = block.isLeaf(tensor);
    if (isLeaf && isWeight(tensor)) {
      copies.push_back(tensor);
      continue;
    }
    Tensor &copy = tensors.emplace_back(
        Tensor{.type = tensor->type, .viewOffset = tensor->viewOffset});
    pattern.resize(copy, copies.size(), tokens);
    copies.push_back(&copy);
    if (isLeaf) {
      MOE_TRY(fill(copy, block, device));
      continue;
    }
    copy.op = tensor->op;
    copy.parameters = tensor->parameters;
    for (size_t i = 0; i < copy.sources.size(); ++i)
      if (tensor->sources[i])
        copy.sources[i] = copies[block.indexOf(tensor->sources[i])];
    if (tensor->viewSource) {
      size_t inside = block.indexOf(tensor->viewSource);
      Tensor *viewed =
          inside < copies.size() ? copies[inside] : copy.sources[0];
      copy.viewSource = viewed->viewSource ? viewed->viewSource : viewed;
    }
    // One by one, since their order is part of the pattern.
    api.build_forward_expand(graph, &copy);
  }
  Tensor *output = outputs.emplace_back(copies.back());
  output->flags |= Tensor::Output;
  if (output->viewSource)
    output->viewSource->flags |= Tensor::Output;
  return {};
}

std::vector<std::vector<float>> Sample::readRows() const {
  std::vector<std::vector<float>> rows;
  for (const Tensor *output : outputs) {
    size_t rowBytes = api.nbytes(output) / tokens;
    for (int64_t token = 0; token < tokens; ++token)
      api.backend_tensor_get(output,
                             rows.emplace_back(rowBytes / sizeof(float)).data(),
                             token * rowBytes, rowBytes);
  }
  return rows;
}

void Sample::spoilRows() const {
  for (Tensor *output : outputs)
    api.backend_tensor_memset(output, 0xff, 0, api.nbytes(output));
}

} // namespace moe::ggml
