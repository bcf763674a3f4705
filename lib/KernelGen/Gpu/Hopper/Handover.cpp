// Passes sums between the parts of a job whose depth is split among blocks.
// Each warp hands its own to the same warp of the next part.

#include "Gemm.h"

namespace moe::gen::hopper {

static constexpr int sumsPerAccess = 4;

Handover::Handover(const Gemm &gemm, Span span, Val warp)
    // Pinned, or LLVM holds all that follows from the span through the
    // products.
    : span(pin(span.bits)), parts(gemm.schedule.getSplitK()) {
  Val slot = this->span.handover() * consumerWarps + warp;
  progress = gemm.launch.write(gemm.sorted.flags) + slot * 4;
  memory = gemm.launch.write(gemm.partialSums) +
           (slot * (gemm.stage.height * warpOf32.size * 4) +
            warpOf32.lane() * (sumsPerAccess * 4));
}

Val Handover::address(size_t sum) const {
  return memory + sum * warpOf32.size * 4;
}

Vals Handover::receive(const Vals &own, bool add) const {
  Val follows = convertUnsigned(span.firstPart() > 0, i32());
  return forRange(0, follows, 1, own, [&](Val, Vals sums) {
    repeatWhile([&] {
      return loadOrdered(i32(), progress, kern::Ordering::Acquire) !=
             span.firstPart();
    });
    for (size_t first = 0; first < sums.size(); first += sumsPerAccess) {
      Val earlier = loadAligned(vectorOf(sumsPerAccess, f32()), address(first));
      for (int i = 0; i < sumsPerAccess; ++i)
        sums[first + i] = add ? earlier[i] + sums[first + i] : earlier[i];
    }
    return sums;
  });
}

void Handover::sendOrFinish(llvm::ArrayRef<Val> sums,
                            llvm::function_ref<void()> finish) const {
  auto publish = [&](Val partsSummed) {
    warpBarrier();
    ifThen(warpOf32.lane() == 0, [&] {
      storeOrdered(partsSummed, progress, kern::Ordering::Release);
    });
  };
  ifElse(
      span.endPart() < parts,
      [&] {
        for (size_t first = 0; first < sums.size(); first += sumsPerAccess)
          storeAligned(makeVector(sums.slice(first, sumsPerAccess)),
                       address(first));
        publish(span.endPart());
      },
      [&] {
        // The next launch needs a zero again.
        ifThen(span.firstPart() > 0, [&] { publish(0); });
        finish();
      });
}

} // namespace moe::gen::hopper
