// Gives f16 operands the range of f32.
//
// Each row of weights or activations is divided by a power of four that brings
// its largest magnitude just below 2^15. The scale is kept as its square root,
// since the product of two roots is always a normal f32, and so a sum overflows
// on its way back only if the true sum does.

#ifndef MOE_KERNELGEN_ENCODINGS_ROWSCALE_H
#define MOE_KERNELGEN_ENCODINGS_ROWSCALE_H

#include "moe/KernelGen/Builder/Value.h"

namespace moe::gen {

/// The bits of the largest magnitude among floats, which order as the numbers.
Val largestMagnitude(Val values);
/// The root of the scale for a row with that `largestMagnitude`.
Val rootFor(Val magnitude);
/// This one serves rows whose largest magnitude is zero, or from 2^-13 to 2^7.
constexpr double usualRoot = 1.0 / 16;
Val fitsUsualRoot(Val magnitude);
/// The reciprocal of the scale.
Val shrinkFor(Val root);
/// Rows of 8-bit floats are divided by this too, so they stay below 256.
constexpr double fp8Excess = 128;
/// `roots` is the product of the two operands'.
inline Val restore(Val sum, Val roots) { return sum * roots * roots; }

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_ROWSCALE_H
