// Emits the decoding of weights from the layout that the model file has.

#ifndef MOE_KERNELGEN_ENCODINGS_DECODE_H
#define MOE_KERNELGEN_ENCODINGS_DECODE_H

#include "moe/Format/Format.h"
#include "moe/KernelGen/Builder/Builder.h"

namespace moe::gen {

using ExprEmitter = llvm::function_ref<Val(const BlockExpr &)>;
/// The arithmetic at the root of `expr`, on the operands that `emit` gives.
Val emitOperator(const BlockExpr &expr, ExprEmitter emit);

/// The i32 value of `expr` for element `index` of the block at `block`.
Val emitBlockExpr(const BlockExpr &expr, Val block, Val index);

/// `expr` for a run of known indices: all addresses and shifts are constants,
/// so each byte operand is one load and a shuffle.
Val emitRunExpr(const BlockExpr &expr, Val block, int first, int lanes);

/// The f32 number that the low bits of each i32 lane of `bits` stand for.
Val decodeField(Encoding encoding, Val bits);

/// Element `column` of the row at `row`, as the f32 that `Format::decode`
/// gives. Like all here, it leaves a rotated format rotated.
Val decodeElement(const Format &format, Val row, Val column);

/// `lanes` elements from `first` on of the block at `block`, as an f32 vector.
/// For a quantised format `lanes` is a power of two up to 16 that divides
/// `first`. For a float format the run may go on over any number of blocks.
Val decodeRun(const Format &format, Val block, int first, int lanes);

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_DECODE_H
