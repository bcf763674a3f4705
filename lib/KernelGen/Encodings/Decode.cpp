#include "moe/KernelGen/Encodings/Decode.h"

#include "moe/Dialect/Kern/KernOps.h"

using namespace mlir;

namespace moe::gen {

using Kind = BlockExpr::Kind;

Val emitOperator(const BlockExpr &expr, ExprEmitter emit) {
  Val a = emit(expr.operand(0));
  Val b = emit(expr.operand(1));
  switch (expr.kind()) {
  case Kind::Add:
    return a + b;
  case Kind::Sub:
    return a - b;
  case Kind::Mul:
    return a * b;
  case Kind::Div:
    return a / b;
  case Kind::Rem:
    return a % b;
  case Kind::And:
    return a & b;
  case Kind::Or:
    return a | b;
  case Kind::Shl:
    return a << b;
  case Kind::Shr:
    return a >> b;
  case Kind::Less:
    return convertUnsigned(a < b, i32());
  case Kind::Select:
    return select(a != 0, b, emit(expr.operand(2)));
  default:
    llvm_unreachable("not an operator");
  }
}

static Val loadTableEntry(const BlockExpr &expr, Val position) {
  Val table =
      constantTable<uint16_t>({expr.table().data(), expr.table().size()});
  return convertUnsigned(loadAt(i16(), table, position), i32());
}

Val emitBlockExpr(const BlockExpr &expr, Val block, Val index) {
  auto emit = [&](const BlockExpr &operand) {
    return emitBlockExpr(operand, block, index);
  };
  switch (expr.kind()) {
  case Kind::Constant:
    return constant(i32(), expr.constant());
  case Kind::Index:
    return convert(index, i32());
  case Kind::Byte:
    return convertUnsigned(load(i8(), block + emit(expr.operand(0))), i32());
  case Kind::Table:
    return loadTableEntry(expr, emit(expr.operand(0)));
  default:
    return emitOperator(expr, emit);
  }
}

Val emitRunExpr(const BlockExpr &expr, Val block, int first, int lanes) {
  auto evaluateRun = [&](const BlockExpr &indexOnly) {
    SmallVector<int64_t> values;
    for (int lane = 0; lane < lanes; ++lane)
      values.push_back(indexOnly.evaluate(first + lane, nullptr));
    return values;
  };
  if (!expr.readsBlock())
    return constantVector(i32(), evaluateRun(expr));
  if (expr.kind() == Kind::Table) {
    Vals entries;
    SmallVector<int64_t> entryOfLane;
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane % expr.tablePeriod() == 0)
        entries.push_back(loadTableEntry(
            expr, emitRunExpr(expr.operand(0), block, first + lane, 1)));
      entryOfLane.push_back(lane / expr.tablePeriod());
    }
    return pickLanes(makeVector(entries), entryOfLane);
  }
  if (expr.kind() != Kind::Byte)
    return emitOperator(expr, [&](const BlockExpr &operand) {
      return emitRunExpr(operand, block, first, lanes);
    });

  SmallVector<int64_t> offsets = evaluateRun(expr.operand(0));
  int64_t lowest = *llvm::min_element(offsets);
  int span = static_cast<int>(*llvm::max_element(offsets) - lowest + 1);
  for (int64_t &offset : offsets)
    offset -= lowest;
  Val bytes = load(vectorOf(span, i8()), block + lowest);
  return convertUnsigned(pickLanes(bytes, offsets), i32());
}

Val decodeField(Encoding encoding, Val bits) {
  auto asFloat = [&](Val pattern, Type type) {
    return convert(bitcast(pattern, vectorOf(bits.lanes(), type)), f32());
  };
  switch (encoding) {
  case Encoding::Code:
    return convert(bits, f32());
  case Encoding::Int8:
    return convert(convert(bits, i8()), f32());
  case Encoding::HalfE8M0: {
    Val exponent = bits & 255;
    Val subnormal = 0x00200000 << (exponent & 1);
    return asFloat(select(exponent < 2, subnormal, (exponent - 1) << 23),
                   f32());
  }
  case Encoding::E4M3: {
    // Through f16, whose subnormals are no slower than other numbers.
    Val magnitude = bits & 0x7f;
    Val half = select(magnitude == 0x7f, 0x7e00, magnitude << 7);
    return decodeField(Encoding::F16, half | ((bits & 0x80) << 8)) * 256;
  }
  case Encoding::HalfUE4M3: {
    Val half = select((bits & 255) == 0x7f, 0, (bits & 0x7f) << 7);
    return decodeField(Encoding::F16, half) * 128;
  }
  case Encoding::F16:
    return asFloat(convert(bits, i16()), f16());
  case Encoding::BF16:
    return asFloat(bits << 16, f32());
  case Encoding::F32:
    return asFloat(bits, f32());
  }
  llvm_unreachable("unknown encoding");
}

/// Looks codes up in 32-bit words of the codebook, which needs no table in
/// memory.
static Val lookUpLevel(ArrayRef<int8_t> codebook, Val code) {
  Val word = 0;
  for (size_t first = 0; first < codebook.size(); first += 4) {
    int32_t levels = 0;
    std::memcpy(&levels, &codebook[first],
                std::min(sizeof levels, codebook.size() - first));
    word = select(code >= first, levels, word);
  }
  return convert(word >> ((code & 3) * 8), i8());
}

static Val decodeCodes(const Format &format, Val code, ExprEmitter factorBits) {
  auto product = [&](ArrayRef<Field> factors) {
    Val result;
    for (const Field &factor : factors) {
      Val value = decodeField(factor.encoding, factorBits(factor.bits));
      result = result ? result * value : value;
    }
    return result;
  };
  Val level;
  if (format.element.encoding != Encoding::Code)
    level = decodeField(format.element.encoding, code);
  else if (format.codebook.empty())
    level = convert(code - format.zeroPoint, f32());
  else
    level = convert(lookUpLevel(format.codebook, code), f32());
  if (format.zero)
    level = level - product(*format.zero);
  Val value = product(format.scale) * format.unit * level;
  if (format.offset.empty())
    return value;
  Val offset = product(format.offset);
  return format.offsetSign < 0 ? value - offset : value + offset;
}

static Val loadFloats(const Format &format, Val address, int lanes) {
  Encoding encoding = format.element.encoding;
  if (encoding == Encoding::F32)
    return load(vectorOf(lanes, f32()), address);
  Val bits = load(vectorOf(lanes, i16()), address);
  return decodeField(encoding, convertUnsigned(bits, i32()));
}

Val decodeElement(const Format &format, Val row, Val column) {
  Val block = row + wide(column / format.blockSize) * format.blockBytes;
  if (!format.isQuantized())
    return loadFloats(format, block, 1);
  Val index = column % format.blockSize;
  auto emit = [&](const BlockExpr &expr) {
    return emitBlockExpr(expr, block, index);
  };
  return decodeCodes(format, emit(format.element.bits), emit);
}

Val decodeRun(const Format &format, Val block, int first, int lanes) {
  if (!format.isQuantized())
    return loadFloats(format, block + first * format.blockBytes, lanes);
  Val code = emitRunExpr(format.element.bits, block, first, lanes);
  return decodeCodes(format, code, [&](const BlockExpr &expr) {
    return emitRunExpr(expr, block, first, 1);
  });
}

} // namespace moe::gen
