// Kernels, control flow and memory for the kernel generators.

#ifndef MOE_KERNELGEN_BUILDER_BUILDER_H
#define MOE_KERNELGEN_BUILDER_BUILDER_H

#include "moe/Dialect/Kern/Kernel.h"
#include "moe/KernelGen/Builder/Value.h"

namespace moe::gen {

struct KernelOptions {
  kern::LaunchFacts facts;
  /// The body calls `awaitPredecessor` itself, after what it can do earlier.
  bool awaitsItself = false;
};

/// Gets a pointer for each operand, and T as an i32.
using KernelBody = llvm::function_ref<void(llvm::ArrayRef<Val>, Val)>;

/// Builds a kernel that belongs to no module yet. One that works on buffers of
/// the plan is a `Launch`.
mlir::func::FuncOp buildKernel(mlir::Location location, llvm::StringRef name,
                               int operandCount, const KernelOptions &options,
                               KernelBody body);

/// The kernel that is being built.
mlir::func::FuncOp currentKernel();

Val blockId();
Val blockCount();
Val threadId();
void awaitPredecessor();

/// Loops take i32 or i64 bounds, compared as signed, and a positive step.
void forRange(Val begin, Val end, Val step, llvm::function_ref<void(Val)> body);
inline void forRange(Val end, llvm::function_ref<void(Val)> body) {
  forRange(0, end, 1, body);
}
/// A loop that carries values: `body` gets the last ones and returns the next.
Vals forRange(Val begin, Val end, Val step, llvm::ArrayRef<Val> initial,
              llvm::function_ref<Vals(Val, Vals)> body);
/// Runs `body` until it returns false.
void repeatWhile(llvm::function_ref<Val()> body);
void ifThen(Val condition, llvm::function_ref<void()> then);
void ifElse(Val condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise);
/// Like `select`, but `then` runs only when the condition holds.
Val valueIf(Val condition, llvm::function_ref<Val()> then, Val otherwise);

/// An `alignment` of zero is that of one lane.
Val load(mlir::Type type, Val pointer, int alignment = 0);
void store(Val value, Val pointer, int alignment = 0);
/// Accesses that are aligned to their size, up to 16 bytes.
Val loadAligned(mlir::Type type, Val pointer);
void storeAligned(Val value, Val pointer);
/// These are aligned likewise.
Val loadOrdered(mlir::Type type, Val pointer, kern::Ordering ordering);
void storeOrdered(Val value, Val pointer, kern::Ordering ordering);
/// Accesses to `array[index]`, where `index` counts lanes and is widened first.
Val loadAt(mlir::Type type, Val array, Val index);
void storeAt(Val value, Val array, Val index);

/// The address of a constant array of integers.
template <std::integral Entry>
Val constantTable(llvm::ArrayRef<Entry> entries) {
  auto type = mlir::RankedTensorType::get({std::ssize(entries)},
                                          integer(8 * sizeof(Entry)));
  return kern::TableOp::create(builder(),
                               mlir::DenseIntElementsAttr::get(type, entries))
      .getResult();
}

/// Memory private to the thread, 64-aligned, for the rest of the kernel.
Val stackMemory(int64_t bytes);

/// A mutable scalar or vector. LLVM keeps it in a register.
class Variable {
public:
  explicit Variable(Val initial);
  Val get() const { return load(type, slot); }
  void set(Val value) const { store(value.as(type), slot); }

private:
  mlir::Type type;
  Val slot;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_BUILDER_H
