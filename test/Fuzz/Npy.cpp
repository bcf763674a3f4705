// The input is a .npy file.

#include "moe/Support/Npy.h"

#include "Fuzzer.h"
#include "moe/Support/Checked.h"

#include <array>

namespace moe::fuzz {

template <typename T>
static Status exerciseAs(const std::string &path) {
  Result<NpyArray<T>> array = readNpy<T>(path);
  MOE_TRY(array);
  require(Checked::product(array->shape).get() == std::ssize(array->values));
  constexpr std::array<int64_t, 2> rowsOfThree = {-1, 3};
  if (Result<NpyArray<T>> rows = readNpy<T>(path, rowsOfThree))
    require(rows->shape.size() == 2 &&
            rows->shape[0] * 3 == std::ssize(rows->values));
  return {};
}

Status exercise(std::string_view input) {
  std::string path = writeFile("x.npy", input);
  Status floats = exerciseAs<float>(path);
  require(bool(exerciseAs<double>(path)) == bool(floats));
  return exerciseAs<int32_t>(path) ? Status() : floats;
}

} // namespace moe::fuzz
