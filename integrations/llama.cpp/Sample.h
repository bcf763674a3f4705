// A graph of its own that runs a block's weights on random inputs.

#ifndef MOE_LLAMA_CPP_SAMPLE_H
#define MOE_LLAMA_CPP_SAMPLE_H

#include "Nodes.h"
#include "Pattern.h"

#include <deque>
#include <random>

namespace moe::ggml {

class Sample {
public:
  /// Has `copies` of the block, each with inputs of its own for `tokens`.
  static Result<std::unique_ptr<Sample>> make(const Block &block,
                                              const Pattern &pattern,
                                              Device *device, int64_t tokens,
                                              int copies);
  explicit Sample(size_t capacity);

  Graph &getGraph() const { return *graph; }
  /// A row for each token of each copy.
  std::vector<std::vector<float>> readRows() const;
  /// Makes what nobody writes show.
  void spoilRows() const;

private:
  Status add(const Block &block, const Pattern &pattern, Device *device);
  Status fill(Tensor &input, const Block &block, Device *device);

  int64_t tokens = 0;
  Nodes nodes;
  Graph *graph;
  std::deque<Tensor> tensors;
  std::vector<Tensor *> outputs;
  std::vector<std::shared_ptr<void>> memory;
  std::mt19937 random{1};
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_SAMPLE_H
