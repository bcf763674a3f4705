#include "Shapes.h"

using namespace mlir;

namespace moe {

SmallVector<int64_t> getDenseStrides(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides(shape.size(), kElementBytes);
  for (size_t i = shape.size() - 1; i > 0; --i)
    strides[i - 1] = strides[i] * shape[i];
  return strides;
}

/// Takes a factor of `parts` off the leading dimensions, which must step
/// `partBytes` from one part to the next.
static std::optional<ViewPart> cut(ArrayRef<int64_t> shape,
                                   ArrayRef<int64_t> strides, int64_t parts,
                                   int64_t partBytes) {
  while (!shape.empty() && parts > 1 && parts % shape.front() == 0) {
    int64_t size = shape.consume_front();
    parts /= size;
    if (strides.consume_front() != parts * partBytes && size != 1)
      return std::nullopt;
  }
  ViewPart part{Shape(shape), Shape(strides), partBytes, kElementBytes};
  if (parts > 1) {
    if (shape.empty() || shape.front() % parts != 0)
      return std::nullopt;
    part.shape.front() /= parts;
    if (part.shape.front() * strides.front() != partBytes)
      return std::nullopt;
  }
  for (auto [size, stride] : llvm::zip(part.shape, part.strides))
    part.end += (size - 1) * stride;
  return part;
}

std::optional<ViewPart> cutView(ViewOp view, int64_t parts) {
  RankedTensorType source = view.getSource().getType();
  int64_t elements = getStaticElements(source);
  ArrayRef<int64_t> shape = getShape(view);
  ArrayRef<int64_t> strides = view.getStrides();
  if (elements % parts != 0 || hasTokens(source) != hasTokens(view.getType()))
    return std::nullopt;
  if (hasTokens(source)) {
    shape.consume_front();
    if (strides.consume_front() != elements * kElementBytes)
      return std::nullopt;
  }
  std::optional<ViewPart> part =
      cut(shape, strides, parts, elements / parts * kElementBytes);
  if (!part)
    return std::nullopt;
  part->end += static_cast<int64_t>(view.getOffset());
  return part->end <= part->sourceBytes ? part : std::nullopt;
}

std::optional<Shape> cutShape(ArrayRef<int64_t> shape, int64_t parts) {
  std::optional<ViewPart> part =
      cut(shape, getDenseStrides(shape), parts,
          llvm::product_of(shape) / parts * kElementBytes);
  return part ? std::optional(part->shape) : std::nullopt;
}

std::optional<Shape> reshapeBroadcast(ArrayRef<int64_t> operand,
                                      ArrayRef<int64_t> from,
                                      ArrayRef<int64_t> to) {
  // From the fastest index to the slowest, the operand is in turn stepped
  // through and repeated.
  struct Run {
    int64_t size;
    bool repeats;
  };
  SmallVector<Run> runs;
  auto append = [&](int64_t size, bool repeats) {
    if (!runs.empty() && runs.back().repeats == repeats)
      runs.back().size *= size;
    else if (size != 1)
      runs.push_back({size, repeats});
  };
  Shape result(to.size(), 1);
  for (int64_t whole : llvm::reverse(from)) {
    int64_t part = operand.empty() ? 1 : operand.consume_back();
    if (whole == kTokens) {
      result.front() = part;
      break;
    }
    append(part, /*repeats=*/false);
    append(whole / part, /*repeats=*/true);
  }

  Run *run = runs.begin();
  for (auto [size, part] :
       llvm::zip(llvm::reverse(to), llvm::reverse(result))) {
    if (size == 1 || size == kTokens)
      continue;
    if (run->size % size != 0)
      return std::nullopt;
    part = run->repeats ? 1 : size;
    run->size /= size;
    if (run->size == 1)
      ++run;
  }
  return result;
}

} // namespace moe
