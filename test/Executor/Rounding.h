// What LLVM's x86 code calls to round to 16-bit floats. libgcc has these only
// from GCC 13 on, and far slower. The result is the low half of a float.

#ifndef MOE_TEST_EXECUTOR_ROUNDING_H
#define MOE_TEST_EXECUTOR_ROUNDING_H

namespace moe::executor {

float roundFloatToBf16(float value);
float roundDoubleToBf16(double value);
float roundDoubleToF16(double value);

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_ROUNDING_H
