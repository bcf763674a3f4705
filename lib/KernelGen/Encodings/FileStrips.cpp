#include "moe/KernelGen/Encodings/FileStrips.h"

#include "TransposedBlock.h"
#include "moe/KernelGen/Encodings/Decode.h"

using namespace mlir;

namespace moe::gen {

Vals FileStrips::forEachStep(Val strip, Val firstBlock, Val count,
                             ArrayRef<Val> initial, StepBody body) const {
  const Format &format = *dot.format;
  return forRange(0, count, 1, initial, [&](Val index, Vals carried) {
    TransposedBlock block(*this,
                          strip + (firstBlock + index) * format.blockBytes,
                          format.rowBytes(depth));
    int first = 0;
    auto loadField = [&](const Field &field, int group) {
      return decodeField(field.encoding,
                         block.evaluate(field.bits, first + group * dot.group));
    };
    auto loadCodes = [&](int quad) {
      return bitcast(block.evaluateQuad(format.element.bits, first + 4 * quad),
                     vectorOf(width, i32()));
    };
    StripStep weights =
        makeStep(loadBlockFactors(loadField), loadField, loadCodes);
    for (int step = 0; step < stepsPerBlock(); ++step, first += roundedBlock)
      carried = body(weights, index * stepsPerBlock() + step, carried);
    return carried;
  });
}

} // namespace moe::gen
