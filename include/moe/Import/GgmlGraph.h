// A copy of a ggml graph as plain data, and its conversion to `moe` IR. Ops and
// types go by name, because ggml renumbers them between versions.

#ifndef MOE_IMPORT_GGMLGRAPH_H
#define MOE_IMPORT_GGMLGRAPH_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "moe/Support/Result.h"

#include <array>
#include <vector>

namespace moe {

struct GgmlTensor {
  std::string name;
  /// In lower case: "mul_mat", "silu", "swiglu"; "none" for a leaf.
  std::string op;
  std::string type;
  std::array<int64_t, 4> extents; ///< Fastest first.
  std::array<int64_t, 4> strides; ///< In bytes.
  std::array<int32_t, 4> parameters;
  std::vector<size_t> sources; ///< Indices of earlier tensors.
  /// Where it starts in the memory of another tensor, if it has none of its
  /// own.
  std::optional<int64_t> viewOffset;
  bool isContiguous;
  bool isWeight;
  bool isOutput;

  /// It computes nothing, and shows its source's memory in another shape.
  bool isView() const {
    return op == "view" || op == "permute" || op == "transpose" ||
           op == "reshape";
  }
};

struct GgmlGraph {
  int64_t tokens;
  std::vector<GgmlTensor> tensors; ///< In the order of execution.
};

/// One function for the whole of `graph`; what the dialect cannot say is
/// `moe.opaque`. `probe` is the same model's graph for another token count:
/// the dimensions that follow the count become T.
mlir::OwningOpRef<mlir::ModuleOp> convertGgmlGraph(mlir::MLIRContext &context,
                                                   const GgmlGraph &graph,
                                                   const GgmlGraph &probe);

/// Converts a .ggml.json file, as moe/ggml-export.h and the plug-in write it.
Result<mlir::OwningOpRef<mlir::ModuleOp>>
readGgmlGraph(mlir::MLIRContext &context, const std::string &path);

/// Replaces a converted graph by one function for each of its expert blocks,
/// with the ports that `importModel` gives them. A block's layer is the N of
/// its weights' "blk.N.", or else its position.
Status cutOutBlocks(mlir::ModuleOp module);

} // namespace moe

#endif // MOE_IMPORT_GGMLGRAPH_H
