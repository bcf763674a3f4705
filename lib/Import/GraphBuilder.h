#ifndef MOE_LIB_IMPORT_GRAPHBUILDER_H
#define MOE_LIB_IMPORT_GRAPHBUILDER_H

#include "mlir/IR/BuiltinOps.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Model/Block.h"

namespace moe {

/// Appends primitives to a function, in the manner of ggml's C functions.
class GraphBuilder {
public:
  using Value = mlir::Value;
  using Shape = llvm::ArrayRef<int64_t>;

  GraphBuilder(mlir::Block *body, mlir::Location location)
      : builder(mlir::OpBuilder::atBlockEnd(body)), location(location) {}

  template <typename Op, typename... Arguments>
  Value make(Arguments &&...arguments) {
    return Op::create(builder, location, std::forward<Arguments>(arguments)...);
  }

  /// For an op whose result has the type of its first operand.
  template <typename Op, typename... Rest>
  Value apply(Value first, Rest... rest) {
    return make<Op>(first.getType(), first, rest...);
  }

  Value weight(const Weight &weight);
  Value reshape(Value source, Shape shape);
  /// `count` of each row's elements, from `first`.
  Value columns(Value source, int64_t first, int64_t count);
  /// Slot `index` of `[T,k,W]`, as `[T,W]`.
  Value slot(Value source, int64_t index);
  /// The indices of each row's `k` largest elements.
  Value topK(Value source, int64_t k);
  /// `input` itself if there is no gain.
  Value applyGain(Value input, const Weight &gain);
  /// An RMS norm and its gain; `input` itself if there is no gain.
  Value applyNorm(Value input, const Weight &gain, float epsilon);
  /// By each slot's expert, if there are `ids`.
  Value project(const Projection &projection, Value input, Value ids = {});

private:
  Value reorder(Value input, const Weight &order, Value ids);

  mlir::OpBuilder builder;
  mlir::Location location;
};

struct Routing {
  mlir::Value ids;     ///< `[T,k]`
  mlir::Value weights; ///< `[T,k,1]`
};

/// `tokens` is null unless the router has a table of ids.
Routing emitRouter(GraphBuilder &graph, const ExpertBlock &block,
                   mlir::Value input, mlir::Value tokens);

/// Appends the layer's function.
void emitBlock(mlir::ModuleOp module, const ExpertBlock &block,
               bool externalRouting);

} // namespace moe

#endif // MOE_LIB_IMPORT_GRAPHBUILDER_H
