// Byte strides of `moe` tensors.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_STRIDES_H
#define MOE_LIB_CONVERSION_MOETOPLAN_STRIDES_H

#include "PlanBuilder.h"

namespace moe {

/// The size of a dense tensor that is not quantised.
plan::Affine getDenseBytes(mlir::RankedTensorType type);
Storage getDenseStorage(mlir::Value memory, mlir::RankedTensorType type);

/// The same elements as another shape, if strides can say so without a copy.
std::optional<Storage> reshapeStorage(Storage storage,
                                      mlir::RankedTensorType from,
                                      mlir::RankedTensorType to);
/// Whether the elements follow each other, from whatever offset.
bool isContiguous(const Storage &storage, mlir::RankedTensorType type);

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_STRIDES_H
