// How quantised weights are repacked for the CPU's integer products.

#ifndef MOE_KERNELGEN_ENCODINGS_STRIPLAYOUT_H
#define MOE_KERNELGEN_ENCODINGS_STRIPLAYOUT_H

#include "moe/KernelGen/Encodings/Strips.h"

namespace moe::gen {

/// A strip interleaves neighbouring rows, so that a product reads it from start
/// to end. Each of the format's blocks becomes the fields that hold for all of
/// it, then its steps. A step has the other fields, then the codes in planes of
/// 8, 4, 2 and 1 bits. The bits of codes and fields are unchanged.
class StripLayout : public Strips {
public:
  /// False also where strips would take more than a few percent more memory.
  static bool supports(const InstructionSet &isa, const Format &format);

  StripLayout(const InstructionSet &isa, const Format &format);

  int64_t blockBytes() const override {
    return headerBytes + int64_t{stepsPerBlock()} * stepBytes;
  }
  Vals forEachStep(Val strip, Val firstBlock, Val count,
                   llvm::ArrayRef<Val> initial, StepBody body) const override;

  /// Moves a row of `depth` weights from the file's layout into a strip.
  void packRow(Val row, int64_t depth, Val strip, Val lane) const;

private:
  struct Factor {
    const Field *field;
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

  void addFactor(const Field &field);
  void packFactors(bool inHeader, Val block, Val index, Val target,
                   Val lane) const;
  /// `base` is the header or the step, whichever has the field.
  Val loadField(const Field &field, Val base, int group) const;
  Val loadCodes(Val step, int quad) const;

  int headerBytes = 0;
  int stepBytes = 0;
  llvm::SmallVector<Factor, 4> factors;
  llvm::SmallVector<Plane, 2> planes;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_STRIPLAYOUT_H
