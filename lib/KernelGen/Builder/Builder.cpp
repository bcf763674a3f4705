#include "moe/KernelGen/Builder/Builder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace moe::gen {

static Type pointerType() {
  return builder().getType<kern::PointerType>(kern::Space::Generic);
}

func::FuncOp buildKernel(Location location, StringRef name, int operandCount,
                         const KernelOptions &options, KernelBody body) {
  ImplicitLocOpBuilder kernelBuilder(location, location.getContext());
  EmissionScope scope(kernelBuilder);

  SmallVector<Type> parameters(operandCount, pointerType());
  parameters.push_back(i32());
  auto kernel = func::FuncOp::create(
      location, name, kernelBuilder.getFunctionType(parameters, {}));
  kern::setLaunchFacts(kernel, options.facts);
  kernelBuilder.setInsertionPointToStart(kernel.addEntryBlock());

  if (!options.awaitsItself)
    awaitPredecessor();
  Vals arguments = valsOf(kernel.getArguments());
  body(ArrayRef(arguments).drop_back(), arguments.back());
  func::ReturnOp::create(kernelBuilder);
  return kernel;
}

func::FuncOp currentKernel() {
  return builder().getBlock()->getParent()->getParentOfType<func::FuncOp>();
}

Val blockId() { return kern::BlockIdOp::create(builder()).getResult(); }
Val blockCount() { return kern::BlockCountOp::create(builder()).getResult(); }
Val threadId() { return kern::ThreadIdOp::create(builder()).getResult(); }
void awaitPredecessor() { kern::AwaitPredecessorOp::create(builder()); }

Vals forRange(Val begin, Val end, Val step, ArrayRef<Val> initial,
              function_ref<Vals(Val, Vals)> body) {
  bool isWide =
      llvm::is_contained({begin.type(), end.type(), step.type()}, i64());
  Type type = isWide ? i64() : i32();
  SmallVector<Value, 3> bounds{begin.as(type), end.as(type), step.as(type)};
  auto loop = scf::ForOp::create(
      builder(), bounds[0], bounds[1], bounds[2], valuesOf(initial),
      [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(builder());
  builder().setInsertionPointToStart(loop.getBody());
  Vals next = body(loop.getInductionVar(), valsOf(loop.getRegionIterArgs()));
  scf::YieldOp::create(builder(), valuesOf(next));
  return valsOf(loop.getResults());
}

void forRange(Val begin, Val end, Val step, function_ref<void(Val)> body) {
  forRange(begin, end, step, {}, [&](Val index, const Vals &) {
    body(index);
    return Vals{};
  });
}

void repeatWhile(function_ref<Val()> body) {
  auto loop = scf::WhileOp::create(builder(), TypeRange{}, ValueRange{});
  OpBuilder::InsertionGuard guard(builder());
  builder().createBlock(&loop.getBefore());
  scf::ConditionOp::create(builder(), body().value(), ValueRange{});
  builder().createBlock(&loop.getAfter());
  scf::YieldOp::create(builder());
}

static void fillBranch(Block *block, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(builder());
  builder().setInsertionPointToStart(block);
  body();
}

void ifThen(Val condition, function_ref<void()> then) {
  auto branch = scf::IfOp::create(builder(), condition.value(), false);
  fillBranch(branch.thenBlock(), then);
}

void ifElse(Val condition, function_ref<void()> then,
            function_ref<void()> otherwise) {
  auto branch = scf::IfOp::create(builder(), condition.value(), true);
  fillBranch(branch.thenBlock(), then);
  fillBranch(branch.elseBlock(), otherwise);
}

Val valueIf(Val condition, function_ref<Val()> then, Val otherwise) {
  auto branch = scf::IfOp::create(builder(), TypeRange{i32()},
                                  condition.value(), true, true);
  Value result = branch.getResult(0);
  fillBranch(branch.thenBlock(), [&] {
    Value value = then().value();
    result.setType(value.getType());
    scf::YieldOp::create(builder(), value);
  });
  fillBranch(branch.elseBlock(), [&] {
    scf::YieldOp::create(builder(), otherwise.as(result.getType()));
  });
  return result;
}

static int laneBytes(Type type) {
  return std::max(1, byteSize(getElementTypeOrSelf(type)));
}

Val load(Type type, Val pointer, int alignment) {
  return kern::LoadOp::create(builder(), type, pointer.value(),
                              alignment ? alignment : laneBytes(type))
      .getResult();
}

void store(Val value, Val pointer, int alignment) {
  kern::StoreOp::create(builder(), value.value(), pointer.value(),
                        alignment ? alignment : laneBytes(value.type()));
}

Val loadAligned(Type type, Val pointer) {
  return load(type, pointer, std::min(16, byteSize(type)));
}

void storeAligned(Val value, Val pointer) {
  store(value, pointer, std::min(16, byteSize(value.type())));
}

Val loadOrdered(Type type, Val pointer, kern::Ordering ordering) {
  return kern::LoadOp::create(builder(), type, pointer.value(),
                              std::min(16, byteSize(type)), ordering)
      .getResult();
}

void storeOrdered(Val value, Val pointer, kern::Ordering ordering) {
  kern::StoreOp::create(builder(), value.value(), pointer.value(),
                        std::min(16, byteSize(value.type())), ordering);
}

static Val elementAddress(Type type, Val array, Val index) {
  // Shared memory is small, and 64-bit addresses would cost registers there.
  bool isShared = array.type() != pointerType();
  return array + (isShared ? index : wide(index)) * laneBytes(type);
}

Val loadAt(Type type, Val array, Val index) {
  return load(type, elementAddress(type, array, index));
}

void storeAt(Val value, Val array, Val index) {
  store(value, elementAddress(value.type(), array, index));
}

static Val allocate(Type type, int64_t count, int alignment) {
  func::FuncOp kernel = currentKernel();
  OpBuilder::InsertionGuard guard(builder());
  builder().setInsertionPointToStart(&kernel.front());
  return kern::StackOp::create(builder(), count, type, alignment).getResult();
}

Val stackMemory(int64_t bytes) { return allocate(i8(), bytes, 64); }

Variable::Variable(Val initial)
    : type(initial.type()), slot(allocate(type, 1, 0)) {
  set(initial);
}

} // namespace moe::gen
