// The CPU's schedule for dense and grouped matrix products.

#ifndef MOE_KERNELGEN_CPU_BLOCKEDMATMUL_H
#define MOE_KERNELGEN_CPU_BLOCKEDMATMUL_H

#include "moe/Format/Format.h"
#include "moe/KernelGen/Builder.h"

namespace moe::gen {

/// Reads weights as the model file holds them, and f32 rows. Every element is
/// summed in the same order, whatever its column and whatever else is in the
/// batch, so equal weights give equal bits.
struct BlockedMatmul {
  /// A block takes this many sorted rows, and some of their columns.
  static constexpr int64_t blockRows = 48;

  struct Weight {
    const Format *format;
    int64_t rowsPerExpert;
    int64_t firstRow;
  };

  struct Operands {
    /// The number of result rows, as an i64.
    Val rows;
    Val input;
    llvm::ArrayRef<Val> weights;
    Val result;
    /// With experts: each row's id, and the rows sorted by it.
    Val ids;
    Val order;
  };

  /// Gives a result element from one sum for each weight.
  using Epilogue = llvm::function_ref<Val(const Vals &sums, Val expert, Val row,
                                          Val column)>;

  llvm::SmallVector<Weight, 2> weights;
  int64_t depth;
  int64_t columns;
  /// Zero for a dense product.
  int64_t experts = 0;
  /// The id of the weights' first expert.
  int64_t firstExpert = 0;
  /// This many result rows in turn share a row of the input.
  int64_t rowsPerInput = 1;

  /// The grid has this many blocks for every `blockRows` rows.
  int64_t getColumnBlocks() const;
  void emit(const Operands &operands, Epilogue epilogue) const;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_CPU_BLOCKEDMATMUL_H
