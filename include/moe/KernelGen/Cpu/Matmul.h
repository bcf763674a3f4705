// The CPU's two schedules for dense and grouped matrix products. Both sum every
// element in one order, whatever its column and whatever else is in the batch,
// so equal weights give equal bits.

#ifndef MOE_KERNELGEN_CPU_MATMUL_H
#define MOE_KERNELGEN_CPU_MATMUL_H

#include "moe/KernelGen/Cpu/RowTiles.h"
#include "moe/KernelGen/Encodings/RoundedRows.h"

namespace moe::gen {

struct CpuMatmul {
  struct Weight {
    const Format *format;
    /// As it is stored, with any padding.
    int64_t rowsPerExpert;
    int64_t firstRow;
    /// In a `StripLayout`, and not as the model file holds it.
    bool isPacked = false;
  };

  struct Operands {
    RowTiles tiles;
    Val input;
    llvm::ArrayRef<Val> weights;
    Val result;
  };

  /// Gives the results from `column` on, from a scalar or a vector of sums for
  /// each weight.
  using Epilogue = llvm::function_ref<Val(const Vals &sums, Val expert, Val row,
                                          Val column)>;

  const InstructionSet *isa;
  llvm::SmallVector<Weight, 2> weights;
  int64_t depth;
  int64_t columns;
  /// This many result rows in turn share a row of the input.
  int64_t rowsPerInput = 1;
};

/// The columns that `RowTiles::forEach` deals at a time in each schedule.
constexpr int64_t floatPartColumns = 8;
constexpr int64_t integerPartColumns = roundedBlock;

/// Reads weights as the model file holds them, and f32 rows.
void emitFloatMatmul(const CpuMatmul &matmul,
                     const CpuMatmul::Operands &operands,
                     CpuMatmul::Epilogue epilogue);

/// Reads rows in the layout `input`. Writes f32 rows, or rounds them to the
/// layout `result` if that is not null. Weights that are not packed must have
/// whole parts.
void emitIntegerMatmul(const CpuMatmul &matmul, const RoundedRows &input,
                       const RoundedRows *result,
                       const CpuMatmul::Operands &operands,
                       CpuMatmul::Epilogue epilogue);

} // namespace moe::gen

#endif // MOE_KERNELGEN_CPU_MATMUL_H
