#ifndef MOE_LIB_IMPORT_GGMLSHAPES_H
#define MOE_LIB_IMPORT_GGMLSHAPES_H

#include "moe/Import/GgmlGraph.h"

namespace moe {

/// What holds for a ggml tensor at every token count.
struct GgmlShape {
  llvm::SmallVector<int64_t, 4> shape; ///< Slowest first; may start with T.
  /// Nothing but T varies: no other extent, no stride and no offset.
  bool isStable = false;
  bool isContiguous = false;
};

/// ggml's shapes are concrete, so these come from comparing two graphs.
std::vector<GgmlShape> inferShapes(const GgmlGraph &graph,
                                   const GgmlGraph &probe);

} // namespace moe

#endif // MOE_LIB_IMPORT_GGMLSHAPES_H
