#include "Analysis.h"

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Model/Model.h"
#include "moe/Support/Checked.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

/// Beyond any memory, and leaves room for a target's padding in 64 bits.
static constexpr int64_t maxElements = int64_t{1} << 46;

static LogicalResult checkSize(Value value, int64_t maxTokens) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return success();
  Checked elements = 1;
  for (int64_t size : type.getShape()) {
    if (size > INT32_MAX)
      return emitError(value.getLoc())
             << type << " has a dimension beyond 2^31 - 1";
    elements = elements * (size == kTokens ? maxTokens : size);
  }
  // Kernels number (token, slot) pairs in 32 bits.
  bool isIds = type.getElementType().isInteger();
  if (elements.get().value_or(INT64_MAX) > (isIds ? INT32_MAX : maxElements))
    return emitError(value.getLoc())
           << type << " is too large at " << maxTokens
           << " tokens; lower the maximum token count";
  return success();
}

static LogicalResult checkPort(func::FuncOp function, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor && isTokenMajor(tensor) &&
      plan::isPortElement(tensor.getElementType()))
    return success();
  if (tensor && isa<QuantType>(tensor.getElementType()))
    return emitError(function.getLoc())
           << "a port cannot be " << type
           << ", because quantised weights are packed when they are loaded; "
              "name the tensor with moe.weight";
  return emitError(function.getLoc())
         << "arguments and results must be f32, f16, bf16 or i32 tensors of "
            "rank 1 to 4, not empty, in which only the first dimension is "
            "dynamic, but one is "
         << type;
}

/// Kernels unroll over experts and slots. Slots are not held to a model's
/// limit, because a warm-up graph has one for every expert.
static int64_t countExpertsOrSlots(Operation *op) {
  return TypeSwitch<Operation *, int64_t>(op)
      .Case([](RouteOp route) {
        return std::max(route.getNumExperts(), getShape(route.getIds()).back());
      })
      .Case([](SortOp sort) {
        return std::max<int64_t>(sort.getExperts(), sort.getNumSlots());
      })
      .Case([](CombineOp combine) { return combine.getNumSlots(); })
      .Default(int64_t{0});
}

static LogicalResult checkOp(Operation *op, int64_t maxTokens) {
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return emitError(op->getLoc())
           << "the opaque op '" << opaque.getKind()
           << "' cannot be compiled; compile the expert blocks alone, which "
              "moe-capture --blocks writes";
  if (!isa_and_present<MoeDialect>(op->getDialect()))
    return emitError(op->getLoc())
           << "'" << op->getName() << "' cannot be compiled; only moe ops can";
  if (isElementwise(op) && !isa<TensorType>(op->getResult(0).getType()))
    return emitError(op->getLoc()) << "a scalar op must be in an epilogue";
  if (int64_t count = countExpertsOrSlots(op); count > maxExperts)
    return emitError(op->getLoc())
           << op->getName().getStringRef() << " has " << count
           << " experts or slots, and the limit is " << maxExperts;
  if (auto weight = dyn_cast<WeightOp>(op))
    if (!getFormat(weight.getType()) &&
        !weight.getType().getElementType().isInteger())
      return emitError(op->getLoc())
             << "tensor '" << weight.getName() << "' has the unsupported type "
             << weight.getType().getElementType();
  return success(llvm::all_of(op->getResults(), [&](Value result) {
    return succeeded(checkSize(result, maxTokens));
  }));
}

LogicalResult checkCompilable(func::FuncOp function, int64_t maxTokens) {
  if (!function.getBody().hasOneBlock() || function.getNumResults() == 0 ||
      !isa<func::ReturnOp>(function.front().getTerminator()))
    return emitError(function.getLoc())
           << "@" << function.getName()
           << " must have one block that returns at least one result";
  maxTokens = getFixedTokens(function).value_or(maxTokens);
  for (Operation &op : function.front().without_terminator())
    if (failed(checkOp(&op, maxTokens)))
      return failure();
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (failed(checkPort(function, type)))
      return failure();
  for (Value argument : function.getArguments())
    if (failed(checkSize(argument, maxTokens)))
      return failure();
  return success();
}

Fingerprint takeFingerprint(func::FuncOp function) {
  Fingerprint fingerprint;
  OwningOpRef<func::FuncOp> copy = function.clone();
  copy->setName("layer");
  copy.get()->removeAttr(kLayerAttr);
  DenseMap<StringAttr, size_t> numbers;
  copy->getBody().walk([&](Operation *op) {
    op->removeAttr(kNameAttr);
    auto weight = dyn_cast<WeightOp>(op);
    if (!weight)
      return;
    auto [entry, isNew] =
        numbers.try_emplace(weight.getNameAttr(), numbers.size());
    if (isNew)
      fingerprint.tensors.push_back(weight.getNameAttr());
    weight.setName(std::to_string(entry->second));
  });
  llvm::raw_string_ostream text(fingerprint.text);
  // The defaults come from the command line.
  copy->print(text, OpPrintingFlags()
                        .printGenericOpForm()
                        .useLocalScope()
                        .skipRegions(false)
                        .enableDebugInfo(false));
  return fingerprint;
}

} // namespace moe
