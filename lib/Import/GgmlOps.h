#ifndef MOE_LIB_IMPORT_GGMLOPS_H
#define MOE_LIB_IMPORT_GGMLOPS_H

#include "GraphBuilder.h"
#include "moe/Import/GgmlGraph.h"

namespace moe {

/// The primitive for a ggml node that is not a view; null if there is none.
/// What it builds may not verify.
mlir::Value buildPrimitive(GraphBuilder &graph, const GgmlTensor &node,
                           mlir::Type type, mlir::ValueRange sources);

} // namespace moe

#endif // MOE_LIB_IMPORT_GGMLOPS_H
