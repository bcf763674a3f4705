#ifndef MOE_SUPPORT_CHECKED_H
#define MOE_SUPPORT_CHECKED_H

#include <cstdint>
#include <optional>
#include <span>

namespace moe {

/// A 64-bit integer that remembers overflow, so that a whole expression needs
/// one check: `(Checked(rows) * stride + offset).get()`.
class Checked {
public:
  Checked(int64_t value) : value(value) {}

  static Checked product(std::span<const int64_t> factors) {
    Checked result = 1;
    for (int64_t factor : factors)
      result = result * factor;
    return result;
  }

  /// Nothing if any step overflowed.
  std::optional<int64_t> get() const {
    return overflowed ? std::nullopt : std::optional(value);
  }

  /// Rounds a value that is not negative up to a multiple of `alignment`.
  Checked alignUp(int64_t alignment) const {
    return *this + (alignment - value % alignment) % alignment;
  }

  friend Checked operator+(Checked a, Checked b) {
    a.overflowed |= __builtin_add_overflow(a.value, b.value, &a.value);
    a.overflowed |= b.overflowed;
    return a;
  }
  friend Checked operator-(Checked a, Checked b) {
    a.overflowed |= __builtin_sub_overflow(a.value, b.value, &a.value);
    a.overflowed |= b.overflowed;
    return a;
  }
  friend Checked operator*(Checked a, Checked b) {
    a.overflowed |= __builtin_mul_overflow(a.value, b.value, &a.value);
    a.overflowed |= b.overflowed;
    return a;
  }

private:
  int64_t value;
  bool overflowed = false;
};

} // namespace moe

#endif // MOE_SUPPORT_CHECKED_H
