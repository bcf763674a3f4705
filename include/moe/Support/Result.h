// Errors as values, for the code that the runtime shares and so cannot use
// LLVM's or exceptions.

#ifndef MOE_SUPPORT_RESULT_H
#define MOE_SUPPORT_RESULT_H

#include <sstream>
#include <string>
#include <utility>
#include <variant>

namespace moe {

/// A message for the user: the cause and, where there is one, the fix.
struct Error {
  std::string message;
};

template <typename... Parts>
Error makeError(const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  return {message.str()};
}

template <typename T>
class [[nodiscard]] Result {
public:
  Result(T value = {}) : state(std::move(value)) {}
  Result(Error error) : state(std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  T &operator*() { return *std::get_if<0>(&state); }
  const T &operator*() const { return *std::get_if<0>(&state); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }
  const Error &error() const { return *std::get_if<1>(&state); }

private:
  std::variant<T, Error> state;
};

/// Success is `return {};`.
using Status = Result<std::monostate>;

} // namespace moe

/// Returns from the caller if `result` holds an error.
#define MOE_TRY(result)                                                        \
  do {                                                                         \
    if (const auto &moeTried = (result); !moeTried)                            \
      return moeTried.error();                                                 \
  } while (false)

#endif // MOE_SUPPORT_RESULT_H
