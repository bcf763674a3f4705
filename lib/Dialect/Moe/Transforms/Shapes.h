// Restating a shape, a view or a broadcast for the same elements in other
// dimensions.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_SHAPES_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_SHAPES_H

#include "moe/Dialect/Moe/MoeOps.h"

namespace moe {

using Shape = llvm::SmallVector<int64_t, 4>;

/// The size of an f32 or an i32, which are all that a view can address.
inline constexpr int64_t kElementBytes = 4;

/// The byte strides of a dense tensor.
llvm::SmallVector<int64_t> getDenseStrides(llvm::ArrayRef<int64_t> shape);

/// One of the equal runs of elements that a view is cut into.
struct ViewPart {
  Shape shape;
  Shape strides;
  /// The bytes of the source that belong to each part.
  int64_t sourceBytes;
  /// One past the last of them that the part reads.
  int64_t end;
};

/// Cuts a view and its source into `parts` runs each, or that many for each
/// token if they have T. Fails unless each run of the view reads its own run of
/// the source, and all in the same way.
std::optional<ViewPart> cutView(ViewOp view, int64_t parts);

/// The shape of each of `parts` equal runs of a static shape's elements, if
/// they have one.
std::optional<Shape> cutShape(llvm::ArrayRef<int64_t> shape, int64_t parts);

/// The shape in which an operand that broadcasts to `from` does the same for
/// `to`, a reshape of `from`. It has the rank of `to`.
std::optional<Shape> reshapeBroadcast(llvm::ArrayRef<int64_t> operand,
                                      llvm::ArrayRef<int64_t> from,
                                      llvm::ArrayRef<int64_t> to);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_SHAPES_H
