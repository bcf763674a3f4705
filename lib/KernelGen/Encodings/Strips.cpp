#include "moe/KernelGen/Encodings/Strips.h"

using namespace mlir;

namespace moe::gen {

/// A zero point is an offset that the scale multiplies.
static ArrayRef<Field> offsetFields(const Format &format) {
  return format.zero ? ArrayRef(*format.zero) : ArrayRef(format.offset);
}

Val Strips::multiplyFields(Val product, ArrayRef<Field> fields, bool ofBlock,
                           const FieldLoader &loadField, int group) const {
  for (const Field &field : fields)
    if (holdsForBlock(field) == ofBlock)
      product = product * loadField(field, group);
  return product;
}

Strips::BlockFactors
Strips::loadBlockFactors(const FieldLoader &loadField) const {
  const Format &format = *dot.format;
  double offsetSign = format.zero ? -1 : format.offsetSign;
  return {multiplyFields(format.unit, format.scale, true, loadField, 0),
          multiplyFields(offsetSign, offsetFields(format), true, loadField, 0)};
}

StripStep Strips::makeStep(const BlockFactors &block,
                           const FieldLoader &loadField,
                           const std::function<Val(int)> &loadCodes) const {
  auto operand = [=, this](int quad) { return dot.toOperand(loadCodes(quad)); };
  auto scale = [=, this](int group) {
    return multiplyFields(block.scale, dot.format->scale, false, loadField,
                          group);
  };
  auto offset = [=, this](int group) {
    Val product = multiplyFields(block.offset, offsetFields(*dot.format), false,
                                 loadField, group);
    return dot.format->zero ? product * scale(group) : product;
  };
  return {operand, scale, offset};
}

} // namespace moe::gen
