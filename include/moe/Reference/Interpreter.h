// A float64 interpreter for the `moe` dialect: the oracle of the tests. It
// shares no arithmetic with the passes or the kernel generators.

#ifndef MOE_REFERENCE_INTERPRETER_H
#define MOE_REFERENCE_INTERPRETER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "moe/Support/Result.h"

#include <vector>

namespace moe {
class Model;
} // namespace moe

namespace moe::reference {

/// Row-major values. Ids are held as doubles too, which is exact.
struct Tensor {
  std::vector<int64_t> shape;
  std::vector<double> values;
};

/// Checks that the arguments and results are float or i32 tensors with distinct
/// names, and that every op can be run.
Status checkInterpretable(mlir::func::FuncOp function);

/// Runs a verified function. `model` may be null if it has no weights.
Result<std::vector<Tensor>> interpret(mlir::func::FuncOp function,
                                      std::vector<Tensor> arguments,
                                      const Model *model);

} // namespace moe::reference

#endif // MOE_REFERENCE_INTERPRETER_H
