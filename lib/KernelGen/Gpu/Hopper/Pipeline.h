// Hopper's asynchronous copies, and the ring of stages that they fill.

#ifndef MOE_LIB_KERNELGEN_GPU_HOPPER_PIPELINE_H
#define MOE_LIB_KERNELGEN_GPU_HOPPER_PIPELINE_H

#include "moe/KernelGen/Builder/Warp.h"

namespace moe::gen::hopper {

constexpr Warp warpOf32{32};
constexpr int warpgroupThreads = 4 * warpOf32.size;

/// wgmma reads B as rows of this many bytes, whose 16-byte pieces are swizzled
/// in aligned runs of eight rows.
constexpr int swizzleRowBytes = 128;
constexpr int swizzleAlignment = 8 * swizzleRowBytes;
constexpr int pieceBytes = 16;
/// Of each row, in one wgmma.
constexpr int productBytes = 32;

inline Val swizzledOffset(Val row, Val piece) {
  return row * swizzleRowBytes + (piece ^ (row % 8)) * pieceBytes;
}

/// Stages in shared memory that one warpgroup fills and other warps drain.
class Ring {
public:
  /// Every thread of the cluster must get here. Its blocks' rings move in step,
  /// and a bulk copy fills the same stage of all.
  Ring(int stages, int stageBytes, int consumerWarps, int clusterBlocks);

  /// A thread's place in the ring.
  class Cursor {
  public:
    explicit Cursor(const Ring &ring) : ring(ring) {}
    Val stage() const { return index.get(); }
    Val data() const { return ring.data + stage() * ring.stageBytes; }
    void advance() const;

    void waitUntilEmpty() const;
    /// One thread does this once a stage. It also publishes its earlier stores.
    void expectBulkBytes(Val bytes) const;
    void copyBulk(Val destination, Val source, int64_t bytes,
                  bool evictFirst) const;
    void copyBox(Val destination, Val map, llvm::ArrayRef<Val> corner,
                 int blocks, bool evictFirst) const;
    /// Every producer thread does this once a stage, after its `copyPiece`s.
    void arriveAfterPieces() const;

    void waitUntilFull() const;

  private:
    const Ring &ring;
    Variable index{0};
    Variable parity{0};
  };

  /// Every consumer warp does this once a stage.
  void release(Val stage) const;

private:
  Val fullBarrier(Val stage) const { return barriers + stage * 16; }
  Val emptyBarrier(Val stage) const { return barriers + stage * 16 + 8; }

  int stages;
  int stageBytes;
  int clusterBlocks;
  Val data, barriers;
};

/// Lets bulk copies and wgmma see what pieces and plain stores have written.
void fenceAsyncProxy();

/// A named barrier for `threads` threads.
void meet(int barrier, int threads);

void copyPiece(Val destination, Val source);

Val rankInCluster();
/// The same place in the shared memory of another block of the cluster.
Val inBlock(Val address, Val rank);
/// Waits for all threads of the cluster and orders their accesses.
void meetInCluster();

void giveUpRegisters(int keep);
void takeRegisters(int count);

/// The descriptor of swizzled rows, or columns, at `base + offset`.
Val describeOperand(Val base, int64_t offset);
/// Orders register writes before the products that follow.
void fenceProducts();
/// See `kern.warpgroup_mma`.
Vals startProduct(mlir::Type element, llvm::ArrayRef<Val> a, Val b,
                  llvm::ArrayRef<Val> sums, Val adds = {},
                  bool isTransposed = false);
void commitProducts();
void waitForProducts(int groupsLeftRunning);

} // namespace moe::gen::hopper

#endif // MOE_LIB_KERNELGEN_GPU_HOPPER_PIPELINE_H
