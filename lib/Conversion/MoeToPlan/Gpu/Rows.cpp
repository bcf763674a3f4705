// Changes of an activation's encoding, and the reduction.

#include "Lowering.h"

#include "../Plain/Plain.h"
#include "moe/KernelGen/Gpu/Rows.h"
#include "moe/Schedule/Graph.h"

using namespace mlir;

namespace moe {

static int64_t countRowsPerToken(Value value) {
  return getStaticElements(getTensorType(value)) / getShape(value).back();
}

static RowsAttr denseEncodingOf(Value value) {
  Type element = getTensorType(value).getElementType();
  return element.isF32() ? RowsAttr() : RowsAttr::get(element);
}

Value GpuLowering::denseOrNull(Value value) {
  return value ? plan.getDense(value) : value;
}

SmallVector<Value, 2> GpuLowering::dense(ValueRange values) {
  return llvm::map_to_vector<2>(
      values, [&](Value value) { return plan.getDense(value); });
}

gen::Rows GpuLowering::storedRows(Value value) {
  const Storage *storage = plan.findStorage(value);
  if (!storage || !storage->encoding)
    return {plan.getDense(value)};
  return {storage->memory, storage->encoding, positions.lookup(value)};
}

gen::Rows GpuLowering::denseRows(Value value) {
  gen::Rows rows = storedRows(value);
  return rows.has(RowTraits::Padded) ? gen::Rows{plan.getDense(value)} : rows;
}

gen::Rows GpuLowering::allocateRows(Value value, RowsAttr encoding,
                                    StringRef name, int64_t copies) {
  int64_t count = countRowsPerToken(value) * copies;
  gen::Rows rows{.encoding = encoding};
  int64_t rowBytes = rows.storedWidth(getShape(value).back()) *
                     encoding.getElement().getIntOrFloatBitWidth() / 8;
  rows.buffer = plan.allocate(name, {0, count * rowBytes});
  if (rows.has(RowTraits::RowScaled))
    rows.roots = plan.allocate("scales", {0, count * 4});
  return rows;
}

gen::Rows GpuLowering::encodedRows(Value value, RowsAttr encoding) {
  gen::Rows source = storedRows(value);
  if (source.encoding == encoding)
    return source;
  if (!encoding.has(RowTraits::Padded))
    return {plan.getDense(value)};
  if (source.has(RowTraits::Sorted) != encoding.has(RowTraits::Sorted))
    source = denseRows(value);
  int64_t width = getShape(value).back();
  // Such rows need no padding.
  if (source.encoding && !source.has(RowTraits::Padded) &&
      encoding == RowsAttr::get(source.element(), RowTraits::Padded) &&
      width == gen::paddedWidth(width))
    return {source.buffer, encoding};
  int64_t count = countRowsPerToken(value);
  gen::Rows &copy = staged[{source.buffer, width, count, encoding}];
  if (!copy.buffer) {
    copy = allocateRows(value, encoding, "staged");
    plan.launch(
        gen::stageRows(target, plan.getLoc(), {source, copy, count, width}));
  }
  return copy;
}

gen::Rows GpuLowering::sortRows(Value value, RowsAttr encoding, SortOp sort,
                                Value position) {
  int64_t count = countRowsPerToken(value);
  int64_t copies = sort.getNumSlots() / count;
  gen::Rows source = denseRows(value);
  gen::Rows sorted = allocateRows(value, encoding, "staged", copies);
  sorted.position = position;
  plan.launch(
      gen::stageRows(target, plan.getLoc(),
                     {source, sorted, count, getShape(value).back(), copies}));
  return sorted;
}

void GpuLowering::materialize(Value value, Value destination) {
  plan.launch(
      gen::sumRows(value.getLoc(), {.width = getShape(value).back(),
                                    .resultsPerToken = countRowsPerToken(value),
                                    .source = storedRows(value),
                                    .result = {destination}}));
}

/// A result that is only narrowed goes straight to the narrow port.
gen::Rows GpuLowering::destinationRows(Value result) {
  if (result.hasOneUse())
    if (auto narrowing = dyn_cast<CastOp>(*result.user_begin()))
      return {plan.getDestination(narrowing), denseEncodingOf(narrowing)};
  return {plan.getDestination(result)};
}

bool GpuLowering::lowerWidening(Value result) {
  Value port = findNarrowPort(result);
  if (port)
    plan.bindEncoded(result, denseEncodingOf(port), plan.getDense(port));
  return port != nullptr;
}

bool GpuLowering::needsIds(CombineOp op) {
  auto matmul = op.getSource().getDefiningOp<GroupedMatmulOp>();
  if (!matmul || matmul.isDense())
    return false;
  const Storage *source = plan.findStorage(matmul);
  return source->memory && !source->encoding;
}

gen::Rows GpuLowering::sumSlots(CombineOp op) {
  if (needsIds(op)) {
    lowerPlain(plan, op);
    return {plan.getDense(op)};
  }
  if (const Storage *source = plan.findStorage(op.getSource());
      source && !source->memory) {
    gen::MatvecOperands operands{.factors = dense(op.getFactors()),
                                 .addends = dense(op.getAddends())};
    gen::Rows result = destinationRows(op);
    launchMatvec(op.getSource().getDefiningOp<GroupedMatmulOp>(), result,
                 operands);
    return result;
  }
  gen::WeightedSum sum{.width = op.getWidth(),
                       .slots = op.getNumSlots(),
                       .source = storedRows(op.getSource()),
                       .factors = dense(op.getFactors())};
  for (Value addend : op.getAddends())
    sum.addends.push_back(storedRows(addend));
  sum.result = destinationRows(op);
  plan.launch(gen::sumRows(op.getLoc(), sum));
  return sum.result;
}

void GpuLowering::lowerOp(CombineOp op) {
  gen::Rows result = sumSlots(op);
  if (op == sharedCombine)
    plan.launch(
        gen::addHostRows(op, *hostPairs, dense(op.getFactors()), result));
}

} // namespace moe
