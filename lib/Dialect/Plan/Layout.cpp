// First fit, largest buffer first. Offsets are lines in T, and one line lies
// below another over a range exactly when it does so at both ends.

#include "Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <set>

using namespace moe::plan;

/// With more buffers live at once, the longest-lived get memory of their own.
/// That keeps the number of conflicts linear in the number of buffers.
static constexpr size_t maxLiveBuffers = 128;

static Affine operator+(Affine a, Affine b) {
  return {a.fixed + b.fixed, a.perToken + b.perToken};
}

namespace {

class Packer {
public:
  Packer(std::span<const Lifetime> buffers, TokenRange tokens,
         int64_t alignment)
      : buffers(buffers), tokens(tokens), alignment(alignment),
        conflicts(buffers.size()), offsets(buffers.size()) {}

  /// No offset passes the sum of all sizes by more than its rounding, so one
  /// check covers the arithmetic of the whole layout.
  bool fitsIn64Bits() const {
    std::optional<int64_t> total = 0;
    for (const Lifetime &buffer : buffers)
      for (auto [term, factor] : {std::pair(buffer.size.fixed, int64_t{1}),
                                  std::pair(buffer.size.perToken, tokens.max),
                                  std::pair(alignment, tokens.max + 2)})
        if (total)
          total = llvm::checkedMulAdd(term, factor, *total);
    return total.has_value();
  }

  Layout run() {
    findConflicts();
    std::vector<size_t> order = sortedBy(
        [&](size_t buffer) { return -buffers[buffer].size.at(tokens.max); });
    Layout layout;
    layout.offsets.resize(buffers.size());
    for (size_t buffer : order) {
      if (!offsets[buffer])
        offsets[buffer] = findGap(buffer);
      Affine end = *offsets[buffer] + buffers[buffer].size;
      layout.offsets[buffer] = *offsets[buffer];
      layout.bytesAtMin = std::max(layout.bytesAtMin, end.at(tokens.min));
      layout.bytesAtMax = std::max(layout.bytesAtMax, end.at(tokens.max));
    }
    return layout;
  }

private:
  std::vector<size_t> sortedBy(llvm::function_ref<int64_t(size_t)> key) const {
    auto indices = llvm::seq(buffers.size());
    std::vector<size_t> order(indices.begin(), indices.end());
    llvm::sort(order, [&](size_t a, size_t b) {
      return std::pair(key(a), a) < std::pair(key(b), b);
    });
    return order;
  }

  int64_t alignUp(int64_t bytes) const {
    return (bytes + alignment - 1) / alignment * alignment;
  }

  Affine alignedSize(size_t buffer) const {
    Affine size = buffers[buffer].size;
    return {alignUp(size.fixed), alignUp(size.perToken)};
  }

  void findConflicts() {
    std::set<std::pair<int64_t, size_t>> liveUntil;
    for (size_t buffer : sortedBy([&](size_t b) { return buffers[b].first; })) {
      while (!liveUntil.empty() &&
             liveUntil.begin()->first < buffers[buffer].first)
        liveUntil.erase(liveUntil.begin());
      for (auto [last, other] : liveUntil) {
        conflicts[buffer].push_back(other);
        conflicts[other].push_back(buffer);
      }
      liveUntil.emplace(buffers[buffer].last, buffer);
      if (liveUntil.size() > maxLiveBuffers) {
        size_t longest = liveUntil.extract(--liveUntil.end()).value().second;
        offsets[longest] = sharedBase;
        sharedBase = sharedBase + alignedSize(longest);
      }
    }
  }

  /// An aligned line that is close above both, which may cross.
  Affine above(Affine a, Affine b) const {
    int64_t low = std::max(a.at(tokens.min), b.at(tokens.min));
    int64_t high = std::max(a.at(tokens.max), b.at(tokens.max));
    for (Affine line : {a, b})
      if (line.at(tokens.min) == low && line.at(tokens.max) == high)
        return line;
    int64_t slope =
        (high - low) / (tokens.max - tokens.min) / alignment * alignment;
    return {high - slope * tokens.max, slope};
  }

  Affine findGap(size_t buffer) const {
    llvm::SmallVector<size_t> placed;
    for (size_t other : conflicts[buffer])
      if (offsets[other])
        placed.push_back(other);
    llvm::sort(placed, [&](size_t a, size_t b) {
      return std::pair(offsets[a]->at(tokens.max), a) <
             std::pair(offsets[b]->at(tokens.max), b);
    });
    // The order at the fewest tokens may be another one.
    llvm::SmallVector<int64_t> lowestFrom(placed.size() + 1, INT64_MAX);
    for (size_t i = placed.size(); i-- > 0;)
      lowestFrom[i] =
          std::min(lowestFrom[i + 1], offsets[placed[i]]->at(tokens.min));

    Affine offset = sharedBase;
    for (auto [i, other] : llvm::enumerate(placed)) {
      Affine end = offset + buffers[buffer].size;
      if (end.at(tokens.min) <= lowestFrom[i] &&
          end.at(tokens.max) <= offsets[other]->at(tokens.max))
        break;
      offset = above(offset, *offsets[other] + alignedSize(other));
    }
    return offset;
  }

  std::span<const Lifetime> buffers;
  TokenRange tokens;
  int64_t alignment;
  std::vector<llvm::SmallVector<size_t>> conflicts;
  std::vector<std::optional<Affine>> offsets;
  /// Below it lie the buffers with memory of their own.
  Affine sharedBase;
};

} // namespace

std::optional<Layout> moe::plan::layOut(std::span<const Lifetime> buffers,
                                        TokenRange tokens, int64_t alignment) {
  Packer packer(buffers, tokens, alignment);
  if (!packer.fitsIn64Bits())
    return std::nullopt;
  return packer.run();
}
