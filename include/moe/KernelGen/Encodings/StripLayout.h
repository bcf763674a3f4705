// How quantised weights are repacked for the CPU's integer products.

#ifndef MOE_KERNELGEN_ENCODINGS_STRIPLAYOUT_H
#define MOE_KERNELGEN_ENCODINGS_STRIPLAYOUT_H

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

/// A strip interleaves neighbouring rows, so that a product reads it from start
/// to end. Each of the format's blocks becomes the fields that hold for all of
/// it, then its steps. A step has the other fields, then the codes in planes of
/// 8, 4, 2 and 1 bits. The bits of codes and fields are unchanged.
class StripLayout {
public:
  /// False also where strips would take more than a few percent more memory.
  static bool supports(const InstructionSet &isa, const Format &format);

  StripLayout(const InstructionSet &isa, const Format &format);

  int stepsPerBlock() const { return dot.format->blockSize / roundedBlock; }
  int64_t blockBytes() const {
    return headerBytes + int64_t{stepsPerBlock()} * stepBytes;
  }
  int64_t stripBytes(int64_t depth) const {
    return depth / dot.format->blockSize * blockBytes();
  }

  /// Moves a row of `depth` weights from the file's layout into a strip.
  void packRow(Val row, int64_t depth, Val strip, Val lane) const;

  /// `step` counts from the first of `blocks`, and `address` is its own.
  using StepBody = llvm::function_ref<Vals(const StripStep &, Val step,
                                           Val address, const Vals &carried)>;
  /// A loop over the steps of `count` blocks, which carries values.
  Vals forEachStep(Val blocks, Val count, llvm::ArrayRef<Val> initial,
                   StepBody body) const;

  ByteDot dot;
  int width;
  int stepBytes = 0;

private:
  struct Factor {
    enum Role : uint8_t { Scale, Offset, Zero };
    const Field *field;
    Role role;
    bool isInHeader;
    /// Its values in a step, or in the header.
    int count;
    /// Of a value. Two of 4 bits share a byte.
    int bits;
    int offset;
  };
  struct Plane {
    int bits;
    /// The code's bit that is the plane's lowest.
    int codeShift;
    int offset;
  };

  void addFactor(const Field &field, Factor::Role role);
  void packFactors(bool inHeader, Val block, Val index, Val target,
                   Val lane) const;
  Val loadFactor(const Factor &factor, Val base, int group) const;
  Val loadCodes(Val step, int quad) const;

  int headerBytes = 0;
  llvm::SmallVector<Factor, 4> factors;
  llvm::SmallVector<Plane, 2> planes;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_STRIPLAYOUT_H
