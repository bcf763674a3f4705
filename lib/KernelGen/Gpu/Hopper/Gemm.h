// The parts of Hopper's grouped GEMM, which is persistent and warp-specialised.
//
// Weights are the 64-row side of wgmma, the only side that can come from
// registers, where quantised ones are decoded. Tokens are its other side, whose
// width is chosen for each job, so an expert with few rows costs few
// operations.

#ifndef MOE_LIB_KERNELGEN_GPU_HOPPER_GEMM_H
#define MOE_LIB_KERNELGEN_GPU_HOPPER_GEMM_H

#include "../GemmJobs.h"
#include "Pipeline.h"

#include "moe/KernelGen/Gpu/WarpgroupGemm.h"

namespace moe::gen::hopper {

constexpr int consumerWarpgroups = 2;
constexpr int consumerWarps = 4 * consumerWarpgroups;
constexpr int producerBarrier = 1;
/// In a tensor map, whose elements have 16 bits.
constexpr int slabColumns = swizzleRowBytes / 2;
constexpr int panelSlabBytes = panelRows * swizzleRowBytes;

/// A job's parts of the depth, and the handover at which it meets the others.
struct Span {
  explicit Span(Val bits) : bits(bits) {}
  Span(Val firstPart, Val endPart, Val handover)
      : bits(firstPart | (endPart << 4) | (handover << 8)) {}
  Val firstPart() const { return bits & 15; }
  Val endPart() const { return (bits >> 4) & 15; }
  Val handover() const { return bits >> 8; }

  Val bits;
};

/// Its group of weights is two panels: the same panel of two matrices, or
/// neighbouring panels of one. A job without rows means "stop".
struct Job : GemmJob {
  Span span{0};

  static constexpr int bytes = 16;
  void storeTo(Val address) const {
    Val shape = rows | (span.bits << 9);
    storeAligned(makeVector({expert, firstRow, shape, group}), address);
  }
  /// One shuffle tells ptxas that all lanes branch alike. After two it doubts
  /// that, and moves each of wgmma's descriptors to a uniform register anew.
  static Job loadFrom(Val address) {
    // As one vector they would keep four registers in a row, and ptxas spills.
    Vals fields;
    for (int offset = 0; offset < bytes; offset += 4)
      fields.push_back(
          loadOrdered(i32(), address + offset, kern::Ordering::Volatile));
    Val shape = shuffle(fields[2], 0);
    return {{fields[0], fields[1], shape & 511, fields[3]}, Span(shape >> 9)};
  }
};

inline int64_t countPanelPairs(llvm::ArrayRef<PackedMatrix> matrices) {
  return (matrices.front().panels() * std::ssize(matrices) + 1) / 2;
}

/// A stage holds one depth step: the tokens' rows, the two panels, their spans.
struct StageLayout {
  const Target &target;
  llvm::ArrayRef<PackedMatrix> matrices;
  int height;
  int residentBlocks;
  bool isFp8;

  /// The panels are swizzled rows like the tokens', which wgmma reads itself.
  bool holdsRows() const { return matrices.front().hasPlainRows; }
  /// Or they are columns: each step of the depth has a warpgroup's 64 rows.
  bool holdsColumns() const { return matrices.front().hasColumns(); }
  /// From the first warpgroup's part of a slab, or of columns, to the second's.
  int warpgroupBytes() const {
    return (holdsColumns() ? depth() : 4 * tileRows) * swizzleRowBytes;
  }
  int rowBytes() const { return depth() * (isFp8 ? 1 : 2); }
  /// With few tokens memory is the limit, and it serves longer runs faster.
  int depth() const {
    return holdsRows() && height <= 64 ? columnRun
                                       : matrices.front().tile.depth;
  }
  int64_t depthSteps() const {
    return holdsRows() ? llvm::divideCeilSigned(matrix(0).columns, depth())
                       : matrix(0).depthSteps();
  }
  int64_t panelBytes(int side) const {
    return holdsRows() ? int64_t{panelRows} * rowBytes()
                       : matrix(side).panelStepBytes();
  }
  bool isGated() const { return matrices.size() == 2; }
  /// The matrix of the first or the second panel.
  const PackedMatrix &matrix(int side) const {
    return side ? matrices.back() : matrices.front();
  }
  /// Among all of the matrix's tiles. See `PackedMatrix::resultOffset`.
  Val firstTileOf(Val group, Val warp) const {
    Val first = (group * tilesPerPanel + warp) * matrix(0).tilesPerWarp;
    return holdsColumns() && !isGated() ? first - warp % 4 : first;
  }
  /// Rows are cut into slabs that are as deep as one swizzled row.
  int slabBytes() const { return height * swizzleRowBytes; }
  int64_t panelOffset(int side) const {
    return int64_t{height} * rowBytes() + side * panelBytes(0);
  }
  int64_t spanOffset(int side) const {
    return panelOffset(1) + panelBytes(1) + side * matrix(0).panelSpanBytes();
  }
  int64_t end() const { return spanOffset(1) + matrix(1).panelSpanBytes(); }
  int bytes() const {
    return static_cast<int>(llvm::alignTo(end(), swizzleAlignment));
  }
  /// A producer thread holds the index of each row that it copies from.
  int producerRegisters() const {
    if (residentBlocks > 1)
      return 32;
    return height * rowBytes() > 192 * swizzleRowBytes ? 56 : 40;
  }
  int consumerRegisters() const {
    constexpr int warpgroups = 1 + consumerWarpgroups;
    int atLaunch = target.multiprocessor.registers / residentBlocks /
                   warpgroups / warpgroupThreads / 8 * 8;
    return (warpgroups * atLaunch - producerRegisters()) / consumerWarpgroups /
           8 * 8;
  }
  int stages() const {
    constexpr int bookkeeping = 2 * swizzleAlignment;
    return std::min(
        mostWarpgroupStages,
        (target.sharedBytesPerBlock / residentBlocks - bookkeeping) / bytes());
  }
};

struct Gemm : GemmRows {
  WarpgroupGemmAttr schedule;
  Buffer partialSums;
  StageLayout stage;
  Val tokens;
  Ring ring;
  /// A `Job` for each stage, valid in the first stage of that job.
  Val jobs;
  /// Two words through which the producers learn their next job.
  Val mailbox;
  /// See `Panels::mapTensors`.
  Vals maps;
  /// See `mapTokens`.
  Val tokenMap;

  /// A cache's slots have no tensor map, since their size depends on other
  /// layers.
  bool copiesPanelPieces() const { return stage.holdsRows() && maps.empty(); }
  bool copiesPieces() const {
    return copiesPanelPieces() || !static_cast<bool>(tokenMap);
  }
  int clusterBlocks() const {
    return static_cast<int>(schedule.getClusterBlocks());
  }
  bool splitsDepth() const { return schedule.getSplitK() > 1; }
  Val stepOfPart(Val part) const {
    return part * stage.depthSteps() / schedule.getSplitK();
  }
  Val firstStep(const Job &job) const {
    return stepOfPart(splitsDepth() ? job.span.firstPart() : 0);
  }
  Val endStep(const Job &job) const {
    return stepOfPart(splitsDepth() ? job.span.endPart() : 1);
  }
  Val jobIn(const Ring::Cursor &cursor) const {
    return jobs + cursor.stage() * Job::bytes;
  }
};

/// The launch's jobs, as one block of each cluster sees them. The last ones are
/// split along the depth, so that all blocks finish at about the same time.
class JobList {
public:
  explicit JobList(const Gemm &gemm);

  Val size() const;
  Job operator[](Val index) const;

  /// The body calls its second argument shortly before it is done with the job.
  using JobBody =
      llvm::function_ref<void(const Job &, llvm::function_ref<void()>)>;
  /// Jobs differ in width, so a block takes whichever is next. Every producer
  /// thread must get here.
  void takeInTurn(JobBody body) const;

private:
  const Gemm &gemm;
  GemmJobs jobs;
  Val wholeJobs, splitJobs;
};

/// One warp's link to the other parts of its job, if the job has any.
class Handover {
public:
  Handover(const Gemm &gemm, Span span, Val warp);

  /// Waits for the earlier parts' sums, which replace `own` or add to it.
  Vals receive(const Vals &own, bool add) const;
  /// Leaves the sums for the next part, or calls `finish` if they are whole.
  void sendOrFinish(llvm::ArrayRef<Val> sums,
                    llvm::function_ref<void()> finish) const;

private:
  Val address(size_t sum) const;

  Span span;
  int64_t parts;
  Val memory;
  /// A flag that holds how many parts the sums in memory cover.
  Val progress;
};

/// Brings a job's two panels of weights to the stages.
class Panels {
public:
  Panels(const Gemm &gemm, const Job &job);

  int64_t bulkBytes() const;
  /// One thread does this.
  void copyInBulk(const Ring::Cursor &cursor, Val step) const;
  /// Every producer thread does this.
  void copyInPieces(const Ring::Cursor &cursor, Val step) const;

  /// The operands through which matrices in place are read; else none.
  static Vals mapTensors(Launch &launch, const Matmul &matmul,
                         const StageLayout &stage);

private:
  Val locateExpert(int side) const;
  void copyTiles(const Ring::Cursor &cursor, int side, Val step) const;
  void copyRows(const Ring::Cursor &cursor, int side, Val step) const;
  void copyColumns(const Ring::Cursor &cursor, int side, Val step) const;
  void copyBox(const Ring::Cursor &cursor, int side, int offset,
               llvm::ArrayRef<Val> corner) const;

  const Gemm &gemm;
  const StageLayout &stage;
  const Job &job;
  /// See `Matmul::locate`.
  Vals starts;
};

inline TileSums splitByTile(llvm::ArrayRef<Val> both) {
  size_t count = both.size() / 2;
  return {Vals(both.take_front(count)), Vals(both.take_back(count))};
}

/// Adds the products of the cursor's next `steps` stages to the sums of the
/// warp's two tiles, and releases the stages.
Vals multiplyStages(const Gemm &gemm, const Ring::Cursor &cursor, Val warp,
                    Val steps, const Vals &sums);

/// The input as a tensor, or null if its rows must be gathered.
Val mapTokens(Launch &launch, const Matmul &matmul);
/// One warpgroup takes the block's jobs in turn and copies their operands.
void produce(const Gemm &gemm);
/// The others multiply. `warp` counts from the first of their warps.
void consume(const Gemm &gemm, Val warp);

} // namespace moe::gen::hopper

#endif // MOE_LIB_KERNELGEN_GPU_HOPPER_GEMM_H
