#include "PlanBuilder.h"

#include "Plain/Plain.h"
#include "ProgramBuilder.h"
#include "Strides.h"
#include "TargetLowering.h"
#include "moe/Support/Grid.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace moe {

PlanBuilder::PlanBuilder(ProgramBuilder &program, plan::VariantOp variant,
                         bool plainKernels)
    : program(program), builder(OpBuilder::atBlockEnd(variant.getBody())),
      location(variant.getLoc()), minTokens(variant.getMinTokens()),
      maxTokens(variant.getMaxTokens()) {
  if (std::optional<int64_t> tokens = getFixedTokens(program.function))
    minTokens = maxTokens = *tokens;
  bindPorts();
  if (!plainKernels)
    lowering = getTarget().isGPU() ? createGpuLowering(*this)
                                   : createCpuLowering(*this);
}

PlanBuilder::~PlanBuilder() = default;

const Target &PlanBuilder::getTarget() const { return program.target; }

void PlanBuilder::bindPorts() {
  Block &body = program.function.front();
  for (auto [argument, port] : llvm::zip(body.getArguments(), program.inputs))
    bind(argument, getDenseStorage(port, getTensorType(argument)));
  for (auto [result, port] :
       llvm::zip(body.getTerminator()->getOperands(), program.outputs)) {
    Value root = result;
    while (
        isa_and_present<ReshapeOp, ContOp, TokenCastOp>(root.getDefiningOp()))
      root = root.getDefiningOp()->getOperand(0);
    ports.try_emplace(root, port);
  }
}

LogicalResult PlanBuilder::lowerFunction() {
  Block &body = program.function.front();
  for (Operation &op : body.without_terminator()) {
    location = op.getLoc();
    plan::LaunchOp previous = lastLaunch;
    if (failed(lowerOp(&op)))
      return failure();
    if (lastLaunch != previous &&
        isa<RouteOp, SortOp, GroupedMatmulOp, CombineOp>(op))
      keepOperandsAlive(&op);
  }
  location = body.getTerminator()->getLoc();
  for (auto [result, port] :
       llvm::zip(body.getTerminator()->getOperands(), program.outputs)) {
    const Storage *storage = findStorage(result);
    bool isInPlace = storage && !storage->encoding && storage->memory == port;
    if (!isInPlace && denseCopies.lookup(result) != port)
      copyInto(result, port);
  }
  return success();
}

LogicalResult PlanBuilder::lowerOp(Operation *op) {
  if ((lowering && lowering->lower(op)) || isa<WeightOp>(op))
    return success();
  if (auto cast = dyn_cast<TokenCastOp>(op)) {
    bind(cast, getDenseStorage(getDense(cast.getSource()), cast.getType()));
    return success();
  }
  if (!isa<ViewOp, ReshapeOp, ContOp>(op))
    return lowerToPlainKernels(*this, op);

  // These launch nothing, unless their source is scattered.
  Value source = op->getOperand(0);
  Value result = op->getResult(0);
  auto view = dyn_cast<ViewOp>(op);
  Storage from = getStrided(source);
  std::optional<Storage> storage;
  if (!view)
    storage =
        reshapeStorage(from, getTensorType(source), getTensorType(result));
  else if (isContiguous(from, getTensorType(source)))
    storage = from;
  if (!storage)
    storage = getDenseStorage(getDense(source), getTensorType(result));
  if (view) {
    storage->offset += static_cast<int64_t>(view.getOffset());
    storage->strides.assign(view.getStrides().begin(), view.getStrides().end());
  }
  bind(result, *storage);
  return success();
}

void PlanBuilder::keepOperandsAlive(Operation *op) {
  for (Value operand : op->getOperands())
    if (const Storage *storage = findStorage(operand))
      if (storage->memory && !storage->memory.getDefiningOp<plan::WeightOp>())
        keepAlive(storage->memory);
}

void PlanBuilder::keepAlive(Value memory) {
  if (lastLaunch && !llvm::is_contained(lastLaunch->getOperands(), memory))
    lastLaunch.getKeptMutable().append(memory);
}

const Storage *PlanBuilder::findStorage(Value value) const {
  auto entry = storages.find(value);
  return entry == storages.end() ? nullptr : &entry->second;
}

void PlanBuilder::bind(Value result, Storage storage) {
  storages[result] = std::move(storage);
}

Storage PlanBuilder::getStrided(Value value) {
  const Storage *storage = findStorage(value);
  if (storage && !storage->encoding)
    return *storage;
  return getDenseStorage(getDense(value), getTensorType(value));
}

Value PlanBuilder::getDense(Value value) {
  const Storage *storage = findStorage(value);
  if (!storage)
    return program.getWeight(value);
  if (!storage->encoding && storage->offset == 0 &&
      isContiguous(*storage, getTensorType(value)))
    return storage->memory;
  if (Value copy = denseCopies.lookup(value))
    return copy;
  Value copy = allocateFor(value);
  copyInto(value, copy);
  denseCopies[value] = copy;
  return copy;
}

void PlanBuilder::copyInto(Value value, Value destination) {
  const Storage *storage = findStorage(value);
  if (storage && storage->encoding && !denseCopies.contains(value))
    lowering->materialize(value, destination);
  else
    launchCopy(*this, value, destination);
}

Value PlanBuilder::getPackedWeight(Value weight, const Twine &key,
                                   function_ref<gen::Packing()> describe) {
  return program.getWeight(weight, key, describe);
}

Value PlanBuilder::getHostWeight(Value weight) {
  auto op = program.getWeight(weight, "host").getDefiningOp<plan::WeightOp>();
  op.setOffloaded(true);
  return op;
}

Value PlanBuilder::getColumns(Value weight) {
  auto op =
      program.getWeight(weight, "columns").getDefiningOp<plan::WeightOp>();
  op.setTurned(false);
  return op;
}

plan::CacheOp PlanBuilder::getCache(int64_t experts, plan::Affine uses,
                                    const CacheBytes &bytes) {
  SmallVector<Type> parts(5, builder.getType<plan::MemoryType>());
  if (!program.cache)
    program.cache = plan::CacheOp::create(
        program.builder, location, parts, experts, settle(uses), bytes.slot,
        bytes.entry, bytes.history, bytes.forecast, bytes.mailbox);
  return program.cache;
}

plan::AffineAttr PlanBuilder::settle(plan::Affine amount) {
  if (std::optional<int64_t> tokens = getFixedTokens(program.function))
    amount = {.fixed = amount.at(*tokens)};
  return builder.getAttr<plan::AffineAttr>(amount);
}

Value PlanBuilder::allocate(const Twine &name, plan::Affine bytes) {
  return plan::BufferOp::create(builder, location,
                                builder.getType<plan::MemoryType>(), name.str(),
                                settle(bytes), /*offset=*/nullptr);
}

Value PlanBuilder::allocateFor(Value value) {
  if (Value port = ports.lookup(value))
    return port;
  Operation *op = value.getDefiningOp();
  auto name = op->getAttrOfType<StringAttr>(kNameAttr);
  return allocate(name ? name.getValue() : op->getName().stripDialect(),
                  getDenseBytes(getTensorType(value)));
}

Value PlanBuilder::getDestination(Value result) {
  Value memory = allocateFor(result);
  bind(result, getDenseStorage(memory, getTensorType(result)));
  return memory;
}

void PlanBuilder::launch(const gen::Launch &generated, plan::Device device) {
  plan::Grid grid = generated.grid;
  // With static ports, the T that the caller gives must not matter.
  if (std::optional<int64_t> tokens = getFixedTokens(program.function)) {
    grid = plan::Grid::constant(countBlocks(
        *tokens, grid.perToken, grid.divisor, grid.multiplier, grid.fixed));
    func::FuncOp kernel = generated.kernel;
    auto entry = OpBuilder::atBlockBegin(&kernel.front());
    kernel.getArguments().back().replaceAllUsesWith(
        arith::ConstantIntOp::create(entry, location, *tokens, 32));
    for (auto [index, operand] : llvm::enumerate(generated.operands)) {
      if (!operand.isMapped)
        continue;
      auto map = kern::getTensorMap(kernel, index);
      for (kern::Dimension &each : map)
        each.extent += std::exchange(each.extentPerToken, 0) * *tokens;
      kern::setTensorMap(kernel, index, map);
    }
  }
  SmallVector<Value> arguments;
  SmallVector<int32_t> accesses;
  for (const gen::Launch::Operand &operand : generated.operands) {
    arguments.push_back(operand.buffer);
    accesses.push_back(static_cast<int32_t>(operand.access));
  }
  lastLaunch = plan::LaunchOp::create(
      builder, location, program.kernels.add(generated.kernel),
      builder.getAttr<plan::GridAttr>(grid), arguments, accesses, ValueRange{},
      device);
}

void PlanBuilder::launchOnHost(Value mailbox) {
  plan::LaunchOp::create(
      builder, location,
      FlatSymbolRefAttr::get(builder.getContext(), plan::hostModuleName),
      /*grid=*/nullptr, mailbox, static_cast<int32_t>(plan::Access::Write),
      ValueRange{}, plan::Device::Host);
}

} // namespace moe
