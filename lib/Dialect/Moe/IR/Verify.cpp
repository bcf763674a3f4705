#include "moe/Dialect/Moe/MoeOps.h"
using namespace mlir;
namespace moe {
LogicalResult ClampOp::verify() { return success(); }
LogicalResult GluOp::verify() { return success(); }
LogicalResult WeightOp::verify() { return success(); }
LogicalResult ViewOp::verify() { return success(); }
LogicalResult ReshapeOp::verify() { return success(); }
LogicalResult ContOp::verify() { return success(); }
LogicalResult RepeatOp::verify() { return success(); }
LogicalResult MulMatOp::verify() { return success(); }
LogicalResult MulMatIdOp::verify() { return success(); }
LogicalResult AddIdOp::verify() { return success(); }
LogicalResult GetRowsOp::verify() { return success(); }
LogicalResult SetRowsOp::verify() { return success(); }
LogicalResult ArgsortOp::verify() { return success(); }
LogicalResult SoftMaxOp::verify() { return success(); }
LogicalResult RmsNormOp::verify() { return success(); }
LogicalResult SumRowsOp::verify() { return success(); }
LogicalResult Pool1dOp::verify() { return success(); }
LogicalResult RouteOp::verify() { return success(); }
LogicalResult SortOp::verify() { return success(); }
LogicalResult SortTablesOp::verify() { return success(); }
LogicalResult GroupedMatmulOp::verify() { return success(); }
LogicalResult CombineOp::verify() { return success(); }
LogicalResult GroupedMatmulOp::verifyRegions() { return success(); }
LogicalResult detail::verifyElementwise(Operation *) { return success(); }
LogicalResult MoeDialect::verifyOperationAttribute(Operation *,
                                                   NamedAttribute) {
  return success();
}
LogicalResult MoeDialect::verifyRegionArgAttribute(Operation *, unsigned,
                                                   unsigned, NamedAttribute) {
  return success();
}
LogicalResult MoeDialect::verifyRegionResultAttribute(Operation *, unsigned,
                                                      unsigned,
                                                      NamedAttribute) {
  return success();
}
} // namespace moe
