// Checks a function and its inputs, then runs its ops in order.

#include "Frame.h"

#include "moe/Format/Format.h"
#include "moe/Model/Model.h"
#include "moe/Support/Checked.h"
#include "moe/Support/Shape.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSet.h"

#include <unistd.h>

using namespace mlir;

namespace moe::reference {

static std::vector<int64_t> resolveShape(Value value, int64_t tokens) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return {};
  std::vector<int64_t> shape = type.getShape();
  llvm::replace(shape, kTokens, tokens);
  return shape;
}

Tensor &Frame::define(Value value) {
  std::vector<int64_t> shape = resolveShape(value, tokens);
  std::vector<double> zeros(llvm::product_of(shape));
  tensors[value] = std::make_unique<Tensor>(Tensor{shape, std::move(zeros)});
  return *tensors.at(value);
}

void Frame::clearSlots(Tensor &tensor, const SlotIds &slots) {
  const Tensor &ids = (*this)[slots.ids];
  int64_t pairs = countRows(ids) * slots.slots;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    double expert =
        getRow(ids, pair / slots.slots)[slots.firstSlot + pair % slots.slots] -
        static_cast<double>(slots.firstExpert);
    int64_t width = std::ssize(tensor.values) / pairs;
    if (expert < 0 || expert >= static_cast<double>(slots.experts))
      std::fill_n(tensor.values.begin() + pair * width, width, 0);
  }
}

static Status checkPorts(func::FuncOp function, TypeRange types,
                         std::string (*getName)(Operation *, unsigned)) {
  llvm::StringSet<> names;
  for (auto [index, type] : llvm::enumerate(types)) {
    std::string name = getName(function, index);
    if (!names.insert(name).second)
      return makeError("two inputs or two outputs are named '", name, "'");
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!isTokenMajor(type) || !(isa<Float32Type, Float16Type, BFloat16Type>(
                                     tensor.getElementType()) ||
                                 tensor.getElementType().isSignlessInteger(32)))
      return makeError("'", name,
                       "' must be a tensor of f32, f16, bf16 or i32, of which ",
                       "only the first dimension is dynamic");
  }
  return {};
}

Status checkInterpretable(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return makeError("@", function.getName().str(), " must have one block");
  for (Operation &op : function.front()) {
    if (auto opaque = dyn_cast<OpaqueOp>(op))
      return makeError("cannot run the opaque op '", opaque.getKind().str(),
                       "'; give a graph of the expert block alone");
    if (!isa_and_present<MoeDialect>(op.getDialect()) &&
        !isa<func::ReturnOp>(op))
      return makeError("cannot run '", op.getName().getStringRef().str(),
                       "', which is not in the moe dialect");
  }
  MOE_TRY(checkPorts(function, function.getArgumentTypes(), getArgumentName));
  return checkPorts(function, function.getResultTypes(), getResultName);
}

/// The token count that the arguments agree on; else the fixed one, or 1.
static Result<int64_t> findTokens(func::FuncOp function,
                                  ArrayRef<Tensor> arguments) {
  if (arguments.size() != function.getNumArguments())
    return makeError("expected ", function.getNumArguments(), " inputs, not ",
                     arguments.size());
  std::optional<int64_t> tokens;
  for (auto [value, tensor] : llvm::zip(function.getArguments(), arguments)) {
    if (!tokens && hasTokens(getTensorType(value)) && !tensor.shape.empty())
      tokens = tensor.shape[0];
    std::vector<int64_t> expected = resolveShape(value, tokens.value_or(1));
    if (tensor.shape != expected)
      return makeError("'", getArgumentName(function, value.getArgNumber()),
                       "' must be ", formatShape(expected), ", but it is ",
                       formatShape(tensor.shape));
  }
  return tokens.value_or(getFixedTokens(function).value_or(1));
}

static Result<const ModelTensor *> findWeight(WeightOp op, const Model *model) {
  std::string name = op.getName().str();
  if (!model)
    return makeError("the graph needs the tensor '", name,
                     "'; give its model with --weights");
  const Format *format = getFormat(op.getType());
  const ModelTensor *tensor = model->findTensor(name);
  std::string_view type = format ? format->name : "i32";
  if (!format && !op.getType().getElementType().isInteger())
    return makeError("the format of '", name, "' is not supported");
  if (!tensor)
    return makeError(model->getPath(), " has no tensor '", name, "'");
  if (!tensor->hasType(type) || !tensor->hasShape(op.getSourceShape()))
    return makeError("the graph needs '", name, "' as ", type, " ",
                     formatShape(op.getSourceShape()), ", but ",
                     model->getPath(), " has it as ", tensor->typeName, " ",
                     formatShape(tensor->shape));
  return tensor;
}

static Status checkFitsMemory(Value value, int64_t tokens) {
  std::vector<int64_t> shape = resolveShape(value, tokens);
  std::optional<int64_t> bytes = (Checked::product(shape) * 8).get();
  if (!bytes || *bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES))
    return makeError("a tensor ", formatShape(shape), " does not fit this ",
                     "machine's memory in float64; use fewer tokens");
  return {};
}

static Status prepare(Frame &frame, Block &block, int64_t tokens,
                      const Model *model) {
  for (Operation &op : block) {
    if (auto weight = dyn_cast<WeightOp>(op)) {
      Result<const ModelTensor *> tensor = findWeight(weight, model);
      MOE_TRY(tensor);
      frame.defineWeight(weight, *tensor);
      continue;
    }
    for (Value result : op.getResults())
      MOE_TRY(checkFitsMemory(result, tokens));
  }
  return {};
}

Result<std::vector<Tensor>> interpret(func::FuncOp function,
                                      std::vector<Tensor> arguments,
                                      const Model *model) {
  MOE_TRY(checkInterpretable(function));
  Result<int64_t> tokens = findTokens(function, arguments);
  MOE_TRY(tokens);
  Frame frame(function, *tokens);
  Block &block = function.front();
  MOE_TRY(prepare(frame, block, *tokens, model));
  for (auto [value, tensor] : llvm::zip(block.getArguments(), arguments)) {
    // A 16-bit port can hold nothing finer.
    if (Type element = getElementTypeOrSelf(value);
        isa<Float16Type, BFloat16Type>(element))
      roundTo(element, tensor.values);
    frame.define(value) = std::move(tensor);
  }

  DenseMap<Value, Operation *> lastUsers;
  for (Operation &op : block)
    for (Value operand : op.getOperands())
      lastUsers[operand] = &op;

  for (Operation &op : block.without_terminator()) {
    if (!isa<WeightOp>(op) && !runFused(frame, &op) &&
        !runPrimitive(frame, &op))
      return makeError("cannot run '", op.getName().getStringRef().str(), "'");
    // Ids stay, as they also say which slots of later values are empty.
    for (Value operand : op.getOperands())
      if (lastUsers.at(operand) == &op &&
          !getElementTypeOrSelf(operand).isInteger())
        frame.release(operand);
  }

  std::vector<Tensor> results;
  for (Value value : block.getTerminator()->getOperands())
    results.push_back(frame[value]);
  MOE_TRY(frame.getStatus());
  return results;
}

} // namespace moe::reference
