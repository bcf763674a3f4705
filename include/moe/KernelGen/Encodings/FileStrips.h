// Strips of weights that lie as the model's file holds them.

#ifndef MOE_KERNELGEN_ENCODINGS_FILESTRIPS_H
#define MOE_KERNELGEN_ENCODINGS_FILESTRIPS_H

#include "moe/KernelGen/Encodings/Strips.h"

namespace moe::gen {

/// Transposes the rows' bytes in registers, and then decodes all rows at once.
class FileStrips : public Strips {
public:
  FileStrips(const InstructionSet &isa, const Format &format, int64_t depth)
      : Strips(isa, format, isa.fileStripWidth), depth(depth) {}

  int64_t blockBytes() const override {
    return int64_t{width} * dot.format->blockBytes;
  }
  Vals forEachStep(Val strip, Val firstBlock, Val count,
                   llvm::ArrayRef<Val> initial, StepBody body) const override;

private:
  int64_t depth;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_FILESTRIPS_H
