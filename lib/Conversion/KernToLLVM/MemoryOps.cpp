// Pointers and accesses. The types change in place, which takes a fraction of
// the time of a dialect conversion.

#include "moe/Conversion/KernToLLVM/KernToLLVM.h"
#include "moe/Dialect/Kern/KernOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {
namespace {

using gen::builder;

Type lowerType(Type type) {
  auto pointer = dyn_cast<kern::PointerType>(type);
  if (!pointer)
    return type;
  // NVIDIA and AMD number shared memory alike, and only NVIDIA has clusters.
  constexpr std::array<unsigned, 3> spaces = {0, 3, 7};
  return LLVM::LLVMPointerType::get(
      type.getContext(), spaces[static_cast<size_t>(pointer.getSpace())]);
}

void lowerTypes(Operation *op) {
  for (Value result : op->getResults())
    result.setType(lowerType(result.getType()));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Value argument : block.getArguments())
        argument.setType(lowerType(argument.getType()));
  if (auto function = dyn_cast<func::FuncOp>(op))
    function.setType(FunctionType::get(
        op->getContext(),
        llvm::map_to_vector(function.getArgumentTypes(), lowerType),
        llvm::map_to_vector(function.getResultTypes(), lowerType)));
}

template <typename Access>
Access order(Access access, kern::Ordering ordering) {
  if (ordering == kern::Ordering::Volatile) {
    access.setVolatile_(true);
  } else if (ordering != kern::Ordering::Plain) {
    access.setOrdering(ordering == kern::Ordering::Acquire
                           ? LLVM::AtomicOrdering::acquire
                           : LLVM::AtomicOrdering::release);
    if (ordering != kern::Ordering::Publish)
      access.setSyncscope("device");
  }
  return access;
}

Value atomic(LLVM::AtomicBinOp kind, Value address, Value value,
             StringRef scope) {
  return LLVM::AtomicRMWOp::create(builder(), kind, address, value,
                                   LLVM::AtomicOrdering::monotonic, scope);
}

std::optional<Values> lower(Operation *any) {
  return TypeSwitch<Operation *, std::optional<Values>>(any)
      .Case([](kern::OffsetOp op) {
        return Values{LLVM::GEPOp::create(builder(), op.getType(), gen::i8(),
                                          op.getBase(),
                                          ValueRange{op.getBytes()})};
      })
      .Case([](kern::LoadOp op) {
        return Values{
            order(LLVM::LoadOp::create(builder(), op.getType(), op.getAddress(),
                                       op.getAlignment()),
                  op.getOrdering())};
      })
      .Case([](kern::StoreOp op) {
        order(LLVM::StoreOp::create(builder(), op.getValue(), op.getAddress(),
                                    op.getAlignment()),
              op.getOrdering());
        return Values();
      })
      .Case([](kern::AtomicAddOp op) {
        atomic(LLVM::AtomicBinOp::add, op.getAddress(), op.getValue(), "block");
        return Values();
      })
      .Case([](kern::AtomicCountOp op) {
        return Values{atomic(LLVM::AtomicBinOp::uinc_wrap, op.getAddress(),
                             op.getLast(), "device")};
      })
      .Case([](kern::PrefetchOp op) {
        LLVM::Prefetch::create(builder(), op.getAddress(), /*rw=*/0,
                               /*hint=*/4 - op.getLevel(), /*cache=*/1);
        return Values();
      })
      .Case([](kern::StackOp op) {
        return Values{LLVM::AllocaOp::create(
            builder(), op.getType(), op.getElement(),
            gen::Val(op.getCount()).value(), op.getAlignment())};
      })
      .Case([](kern::LowBitsOp op) {
        return Values{
            LLVM::PtrToIntOp::create(builder(), gen::i32(), op.getAddress())};
      })
      .Default(std::nullopt);
}

} // namespace

void lowerMemoryOps(ModuleOp kernels) {
  kernels.walk(lowerTypes);
  std::ignore = replaceOps(kernels, lower);
}

} // namespace moe
