// Quantised weights as the CPU's integer products read them.

#ifndef MOE_KERNELGEN_ENCODINGS_STRIPS_H
#define MOE_KERNELGEN_ENCODINGS_STRIPS_H

#include "moe/KernelGen/Encodings/RoundedRows.h"

namespace moe::gen {

/// The weights of a strip that meet one block of activations, with a lane for
/// each row. Their value is `scale * level + offset`.
struct StripStep {
  /// For `ByteDot::multiply`.
  std::function<Val(int quad)> operand;
  /// f32 vectors.
  std::function<Val(int group)> scale;
  std::function<Val(int group)> offset;
};

/// A strip is `width` neighbouring rows of a weight. Every way of storing them
/// gives the same steps, and so the same bits in a product.
class Strips {
public:
  Strips(const InstructionSet &isa, const Format &format, int width)
      : dot(isa, format), width(width) {}
  virtual ~Strips() = default;

  int stepsPerBlock() const { return dot.format->blockSize / roundedBlock; }
  /// Of one of the format's blocks in each row.
  virtual int64_t blockBytes() const = 0;
  int64_t stripBytes(int64_t depth) const {
    return depth / dot.format->blockSize * blockBytes();
  }

  /// `step` counts from `firstBlock`.
  using StepBody = llvm::function_ref<Vals(const StripStep &, Val step,
                                           const Vals &carried)>;
  /// A loop over the steps of `count` blocks, which carries values.
  virtual Vals forEachStep(Val strip, Val firstBlock, Val count,
                           llvm::ArrayRef<Val> initial,
                           StepBody body) const = 0;

  ByteDot dot;
  int width;

protected:
  /// A field's value in a group of a step, as an f32 for each row.
  using FieldLoader = std::function<Val(const Field &, int group)>;
  /// The products of the fields that hold for a whole block.
  struct BlockFactors {
    Val scale;
    Val offset;
  };

  bool holdsForBlock(const Field &field) const {
    return field.period == dot.format->blockSize;
  }
  BlockFactors loadBlockFactors(const FieldLoader &loadField) const;
  StripStep makeStep(const BlockFactors &block, const FieldLoader &loadField,
                     const std::function<Val(int quad)> &loadCodes) const;

private:
  Val multiplyFields(Val product, llvm::ArrayRef<Field> fields, bool ofBlock,
                     const FieldLoader &loadField, int group) const;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_STRIPS_H
