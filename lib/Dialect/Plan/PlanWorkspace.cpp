#include "Layout.h"
#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Dialect/Plan/Passes.h"
#include "moe/Dialect/Plan/PlanOps.h"

using namespace mlir;
using namespace moe::plan;

namespace moe::plan {
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "moe/Dialect/Plan/Passes.h.inc"
} // namespace moe::plan

namespace {

struct VariantBuffers {
  VariantOp variant;
  std::vector<BufferOp> buffers;
  std::vector<Lifetime> lifetimes;
};

/// The layouts of the variants that a chunk length keeps.
struct ProgramLayout {
  int64_t chunkTokens;
  std::vector<std::pair<TokenRange, Layout>> variants;
  int64_t peakBytes = 0;
};

/// Erases the buffers that no launch names.
VariantBuffers findLifetimes(VariantOp variant) {
  DenseMap<Value, std::pair<int64_t, int64_t>> uses;
  for (auto [index, launch] : llvm::enumerate(variant.getOps<LaunchOp>()))
    for (Value memory : launch->getOperands())
      uses.try_emplace(memory, index, index).first->second.second =
          static_cast<int64_t>(index);

  VariantBuffers result{variant};
  for (BufferOp buffer :
       llvm::make_early_inc_range(variant.getOps<BufferOp>())) {
    if (buffer->use_empty()) {
      buffer.erase();
      continue;
    }
    auto [first, last] = uses.lookup(buffer);
    result.buffers.push_back(buffer);
    result.lifetimes.push_back({buffer.getSize().getValue(), first, last});
  }
  return result;
}

/// The steepest line through the peak that covers every variant.
Affine findBound(const ProgramLayout &program) {
  int64_t slope = program.peakBytes / program.chunkTokens;
  for (const auto &[tokens, layout] : program.variants)
    for (auto [count, bytes] : {std::pair(tokens.min, layout.bytesAtMin),
                                std::pair(tokens.max, layout.bytesAtMax)})
      if (count < program.chunkTokens)
        slope = std::min(slope, (program.peakBytes - bytes) /
                                    (program.chunkTokens - count));
  return {program.peakBytes - slope * program.chunkTokens, slope};
}

class PlanWorkspace
    : public moe::plan::impl::PlanWorkspacePassBase<PlanWorkspace> {
public:
  using Base::Base;

  void runOnOperation() override {
    const moe::Target *target = moe::lookUpTarget(getOperation());
    offsetAlignment = alignment ? alignment : target ? target->alignment : 256;
    if (offsetAlignment < 16 || !llvm::isPowerOf2_64(offsetAlignment)) {
      emitError(getOperation().getLoc())
          << "the alignment must be a power of two and at least 16, but is "
          << offsetAlignment;
      return signalPassFailure();
    }
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      if (failed(plan(program)))
        return signalPassFailure();
  }

private:
  std::optional<ProgramLayout> layOutChunk(ArrayRef<VariantBuffers> variants,
                                           int64_t chunkTokens) {
    ProgramLayout program{chunkTokens};
    for (const VariantBuffers &entry : variants) {
      VariantOp variant = entry.variant;
      TokenRange tokens{variant.getMinTokens(),
                        std::min(variant.getMaxTokens(), chunkTokens)};
      if (tokens.min > tokens.max)
        break;
      std::optional<Layout> layout =
          layOut(entry.lifetimes, tokens, offsetAlignment);
      if (!layout)
        return std::nullopt;
      program.peakBytes = std::max(program.peakBytes, layout->bytesAtMax);
      program.variants.emplace_back(tokens, std::move(*layout));
    }
    return program;
  }

  /// Bisects for the longest chunk that fits in the limit.
  FailureOr<ProgramLayout> shorten(ProgramOp program,
                                   ArrayRef<VariantBuffers> variants,
                                   const ProgramLayout &whole) {
    auto tooSmall = [&](int64_t minimum) {
      return emitError(program.getLoc())
             << "a workspace limit of " << limit.getValue()
             << " bytes is too small: the minimum is " << minimum << " bytes";
    };
    if (auto op = program->getAttrOfType<StringAttr>(mixesTokensAttrName))
      return tooSmall(whole.peakBytes)
             << ", because " << op.getValue()
             << " mixes tokens, so that the graph cannot run in chunks";

    // A shorter chunk cannot overflow where the whole did not.
    ProgramLayout best = layOutChunk(variants, 1).value_or(whole);
    if (best.peakBytes > limit)
      return tooSmall(best.peakBytes) << ", for one token at a time";
    for (int64_t tooLong = whole.chunkTokens; tooLong - best.chunkTokens > 1;) {
      int64_t middle = (best.chunkTokens + tooLong) / 2;
      ProgramLayout candidate = layOutChunk(variants, middle).value_or(whole);
      if (candidate.peakBytes <= limit)
        best = std::move(candidate);
      else
        tooLong = middle;
    }
    return best;
  }

  LogicalResult plan(ProgramOp program) {
    auto variants =
        llvm::map_to_vector(program.getOps<VariantOp>(), findLifetimes);
    std::optional<ProgramLayout> whole =
        layOutChunk(variants, program.getChunkTokens());
    if (!whole)
      return emitError(program.getLoc())
             << "the workspace overflows 64 bits at "
             << program.getChunkTokens()
             << " tokens; lower the maximum token count";
    FailureOr<ProgramLayout> chosen = whole->peakBytes <= limit
                                          ? std::move(*whole)
                                          : shorten(program, variants, *whole);
    if (failed(chosen))
      return failure();

    MLIRContext *context = &getContext();
    if (chosen->chunkTokens < program.getChunkTokens())
      program->setAttr(chunkedAttrName, UnitAttr::get(context));
    for (auto [index, entry] : llvm::enumerate(variants)) {
      if (index >= chosen->variants.size()) {
        entry.variant.erase();
        continue;
      }
      const auto &[tokens, layout] = chosen->variants[index];
      entry.variant.setMaxTokens(tokens.max);
      for (auto [buffer, offset] : llvm::zip(entry.buffers, layout.offsets))
        buffer.setOffsetAttr(AffineAttr::get(context, offset));
    }
    program.setWorkspaceAttr(AffineAttr::get(context, findBound(*chosen)));
    return success();
  }

  int64_t offsetAlignment = 0;
};

} // namespace
