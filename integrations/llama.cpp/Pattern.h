#ifndef MOE_LLAMA_CPP_PATTERN_H
#define MOE_LLAMA_CPP_PATTERN_H

#include "Block.h"

namespace moe::ggml {

/// A block's graph for any token count and any layer's weights. An artifact is
/// compiled from a pattern, so it computes exactly the blocks that match it.
class Pattern {
public:
  /// Needs several tokens, to tell their dimension from those of size 1.
  static Result<Pattern> of(const Block &block);

  bool matches(const Block &block) const;
  /// Gives a copy of the block's `index`th tensor its shape at `tokens`.
  void resize(Tensor &copy, size_t index, int64_t tokens) const;
  /// What moe-compile reads from a .ggml.json file. A weight's name is its
  /// position in `Block::weights`, followed by `suffix`.
  std::string toJson(const std::string &suffix) const;

private:
  enum class Role : uint8_t { Input, Weight, Node };

  struct Entry {
    Role role;
    int32_t type;
    const char *op;
    size_t viewOffset;
    bool isAlias;
    std::array<int32_t, 16> parameters;
    std::array<int, 10> sources; ///< -1 where there is none.

    bool operator==(const Entry &) const = default;
  };
  struct Shape {
    std::array<int64_t, 4> extents; ///< -1 is the token count.
    std::array<size_t, 4> strides;
    bool isContiguous;

    bool hasTokens() const;
  };

  static Entry makeEntry(const Block &block, const Tensor *tensor);

  std::vector<Entry> entries;
  std::vector<Shape> shapes;
};

/// ggml's names as moec spells them.
std::string toLower(std::string text);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_PATTERN_H
