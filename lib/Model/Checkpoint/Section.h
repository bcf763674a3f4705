#ifndef MOE_LIB_MODEL_CHECKPOINT_SECTION_H
#define MOE_LIB_MODEL_CHECKPOINT_SECTION_H

#include "../Ignored.h"
#include "moe/Model/FileText.h"
#include "moe/Model/Json.h"

#include <cfloat>
#include <set>

namespace moe::checkpoint {

/// Stands for `Infinity` and `NaN`, and is out of range for every key.
constexpr std::string_view notFinite = "1e300";

/// The keys of one object in config.json. It keeps the first error and then
/// gives harmless values, so that its user checks once, at the end.
struct Section {
  const Json &object;
  Status &status;
  mutable std::set<std::string> read;

  const Json *find(const std::string &key) const {
    read.insert(key);
    return findMember(object, key);
  }

  /// Present, and not null or empty.
  bool has(const std::string &key) const {
    return find(key) && !find(key)->empty();
  }

  /// Writers use these names interchangeably, and some write two of them. Gives
  /// one that is there, or else the first.
  std::string pick(std::initializer_list<const char *> names) const {
    const char *given = nullptr;
    for (const char *name : names) {
      const Json *value = find(name);
      if (!value || value->is_null())
        continue;
      if (given && *value != *find(given))
        fail(makeError("has ", given, " = ", quote(*find(given)), " but ", name,
                       " = ", quote(*value), "; they must agree"));
      given = name;
    }
    return given ? given : *names.begin();
  }

  void fail(const Error &problem) const {
    if (status)
      status = problem;
  }

  /// Fails on a key among `relevant` that was not read, unless it is ignored on
  /// purpose, null or empty.
  void refuseUnread(Patterns relevant, Patterns ignored) const {
    if (!object.is_object())
      return fail(makeError("has ", quote(object), " in place of an object"));
    for (const auto &[key, value] : object.items())
      if (!read.contains(key) && !value.empty() && matches(relevant, key) &&
          !matches(ignored, key))
        return fail(makeError("has the setting ", printable(key), " = ",
                              quote(value), ", which is not supported; if it ",
                              "does not affect the experts, delete it"));
  }

  template <typename... Parts>
  void reject(const std::string &key, const Parts &...expected) const {
    const Json *value = find(key);
    fail(value ? makeError("has ", key, " = ",
                           *value == Json::parse(notFinite) ? "Infinity or NaN"
                                                            : quote(*value),
                           "; expected ", expected...)
               : makeError("has no key ", key, "; expected ", expected...));
  }

  /// Null counts as zero, as it does to Python's `if`. A list by layer may
  /// repeat the number.
  int64_t count(const std::string &key, int64_t min, int64_t max,
                std::optional<int64_t> fallback = {}) const {
    const Json *value = find(key);
    if (value && value->is_array() && !value->empty() &&
        std::adjacent_find(value->begin(), value->end(), std::not_equal_to()) ==
            value->end())
      value = &value->front();
    std::optional<int64_t> count = !value             ? fallback
                                   : value->is_null() ? 0
                                                      : asCount(*value);
    if (count && *count >= min && *count <= max)
      return *count;
    if (min == max)
      reject(key, min);
    else
      reject(key, "a whole number from ", min, " to ", max);
    return min;
  }

  bool flag(const std::string &key, bool fallback) const {
    const Json *value = find(key);
    if (!value || value->is_boolean())
      return value ? value->get<bool>() : fallback;
    if (!value->is_null() && *value != 0 && *value != 1)
      reject(key, "true or false");
    return *value == 1;
  }

  double positive(const std::string &key, double fallback) const {
    const Json *value = find(key);
    double real = !value               ? fallback
                  : value->is_number() ? value->get<double>()
                                       : 0;
    if (real >= FLT_MIN && real <= FLT_MAX)
      return real;
    reject(key, "a finite, positive number");
    return fallback;
  }

  /// One of `choices`, in either case. Left out or null, it is the first.
  std::string_view choice(const std::string &key,
                          const std::vector<std::string_view> &choices) const {
    const Json *value = find(key);
    if (!value || value->is_null())
      return choices.front();
    std::string word = value->is_string() ? value->get<std::string>() : "";
    for (char &letter : word)
      letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    std::string list;
    for (std::string_view choice : choices) {
      if (choice == word)
        return choice;
      list.append(list.empty() ? "" : ", ").append(choice);
    }
    fail(makeError("has the unsupported ", key, " ", quote(*value),
                   "; supported: ", list));
    return choices.front();
  }
};

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_SECTION_H
