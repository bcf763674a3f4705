// Values with operators, so that a generator reads like the kernel it makes.
// They emit into the kernel that `buildKernel` is building on this thread.

#ifndef MOE_KERNELGEN_BUILDER_VALUE_H
#define MOE_KERNELGEN_BUILDER_VALUE_H

#include "mlir/IR/Builders.h"

#include <concepts>
#include <variant>

namespace moe::gen {

/// Makes `builder` the one that values emit with, for as long as it lives.
class EmissionScope {
public:
  explicit EmissionScope(mlir::ImplicitLocOpBuilder &builder);
  EmissionScope(const EmissionScope &) = delete;
  EmissionScope &operator=(const EmissionScope &) = delete;
  ~EmissionScope();

private:
  mlir::ImplicitLocOpBuilder *outer;
};

mlir::ImplicitLocOpBuilder &builder();

mlir::Type integer(int bits);
inline mlir::Type i8() { return integer(8); }
inline mlir::Type i16() { return integer(16); }
inline mlir::Type i32() { return integer(32); }
inline mlir::Type i64() { return integer(64); }
mlir::Type f16();
mlir::Type bf16();
mlir::Type f32();
/// A vector, or `element` itself when there is one lane.
mlir::Type vectorOf(int lanes, mlir::Type element);
int byteSize(mlir::Type type);

/// A scalar, a vector, a pointer, or a literal that takes the type of what it
/// meets (i32 or f32 when it meets nothing; i64 if it needs that). In a binary
/// op a scalar is broadcast and the narrower integer is sign-extended.
class Val {
public:
  Val() = default;
  Val(mlir::Value value) : content(value) {}
  template <std::integral T>
  Val(T literal) : content(static_cast<int64_t>(literal)) {}
  /// A 32-bit pattern, such as a mask with its top bit set.
  Val(uint32_t bits) : Val(static_cast<int32_t>(bits)) {}
  Val(double literal) : content(literal) {}

  explicit operator bool() const { return content.index() != 0; }
  bool isLiteral() const { return content.index() > 1; }
  mlir::Value value() const { return as(type()); }
  mlir::Type type() const;
  int lanes() const;
  /// This value as `type`, by broadcasting and sign extension alone.
  mlir::Value as(mlir::Type type) const;
  /// A lane of a vector; a scalar is its own lane 0.
  Val operator[](int lane) const;

private:
  std::variant<std::monostate, mlir::Value, int64_t, double> content;
};

using Vals = llvm::SmallVector<Val, 4>;
llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Val> vals);
Vals valsOf(mlir::ValueRange values);

inline Val constant(mlir::Type type, Val literal) { return literal.as(type); }
Val constantVector(mlir::Type element, llvm::ArrayRef<int64_t> lanes);

/// A pointer plus an integer moves by that many bytes.
Val operator+(Val a, Val b);
Val operator-(Val a, Val b);
Val operator*(Val a, Val b);
/// Integer `/`, `%` and `>>` are unsigned.
Val operator/(Val a, Val b);
Val operator%(Val a, Val b);
Val operator>>(Val a, Val b);
Val operator<<(Val a, Val b);
Val operator&(Val a, Val b);
Val operator|(Val a, Val b);
Val operator^(Val a, Val b);
Val operator-(Val a);
/// A template, so that `!value` on an `mlir::Value` still tests for null.
template <std::same_as<Val> Condition>
Val operator!(Condition condition) {
  return condition ^ 1;
}
/// Comparisons are signed. Of those with a NaN, only `!=` holds.
Val operator<(Val a, Val b);
Val operator<=(Val a, Val b);
Val operator==(Val a, Val b);
Val operator!=(Val a, Val b);
inline Val operator>(Val a, Val b) { return b < a; }
inline Val operator>=(Val a, Val b) { return b <= a; }
/// `0 <= index && index < size`.
Val inRange(Val index, Val size);

Val select(Val condition, Val then, Val otherwise);
/// Signed for integers. Of a NaN and a number they give the number.
Val min(Val a, Val b);
Val max(Val a, Val b);
inline Val ceilDiv(Val a, Val b) { return (a + (b - 1)) / b; }
Val countBits(Val a);

/// Nothing else is ever contracted into a fused multiply-add.
Val fma(Val a, Val b, Val c);
/// May be two units in the last place off, and zero if `b` passes 2^126.
Val fastDivide(Val a, Val b);
Val abs(Val a);
Val sqrt(Val a);
Val exp(Val a);
Val log1p(Val a);
Val tanh(Val a);
Val erf(Val a);

/// Converts each lane's number to `element`. Integers count as signed.
Val convert(Val a, mlir::Type element);
/// Zero-extends or truncates each lane to `element`.
Val convertUnsigned(Val a, mlir::Type element);
/// For offsets that may pass 2^31.
inline Val wide(Val a) { return convert(a, i64()); }
/// The same bits as `type`, which may have another number of lanes.
Val bitcast(Val a, mlir::Type type);

/// See `kern.pin`.
Val pin(Val value);
Vals pin(llvm::ArrayRef<Val> values);

/// A vector of scalars; a single scalar stays as it is.
Val makeVector(llvm::ArrayRef<Val> lanes);
Val pickLanes(Val vector, llvm::ArrayRef<int64_t> lanes);
/// Adds the lanes of each of `runs` equal runs, whose length is a power of two,
/// in a fixed order.
Val sumLanes(Val vector, int64_t runs = 1);

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_VALUE_H
