#include "moe/Tuning/Table.h"

#include "moe/Support/MappedFile.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace moe {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t tableVersion = 1;

constexpr std::array<std::pair<const char *, int64_t TuningKey::*>, 4> keySizes{
    {{"hidden", &TuningKey::hidden},
     {"experts", &TuningKey::experts},
     {"used", &TuningKey::used},
     {"width", &TuningKey::width}}};

/// Also refuses a repeated key, of which the parser would keep one value, and
/// nesting that could overflow the stack.
Result<Json> parseJson(std::string_view text) {
  constexpr int maxDepth = 16;
  std::vector<std::set<std::string>> openObjects;
  auto watch = [&](int depth, Json::parse_event_t event, const Json &value) {
    if (depth > maxDepth)
      throw std::runtime_error("it is nested too deeply");
    if (event == Json::parse_event_t::object_start)
      openObjects.emplace_back();
    if (event == Json::parse_event_t::object_end)
      openObjects.pop_back();
    if (event == Json::parse_event_t::key &&
        !openObjects.back().insert(value.get<std::string>()).second)
      throw std::runtime_error("an object has two keys " + value.dump());
    return true;
  };
  try {
    return Json::parse(text, watch);
  } catch (const Json::exception &error) {
    std::string_view message = error.what();
    return makeError("it is not JSON:", message.substr(message.find(']') + 1));
  } catch (const std::runtime_error &error) {
    return Error{error.what()};
  }
}

Status checkKeys(const Json &object, std::string_view what,
                 const std::vector<std::string_view> &legal) {
  if (!object.is_object())
    return makeError(what, " must be an object");
  std::string choices;
  for (std::string_view key : legal)
    choices.append(choices.empty() ? "" : ", ").append(key);
  for (const auto &item : object.items())
    if (std::ranges::find(legal, item.key()) == legal.end())
      return makeError(what, " has the unknown key '", item.key(),
                       "'; choose from: ", choices);
  return {};
}

/// Null if it is missing.
Json member(const Json &object, std::string_view key) {
  return object.value(std::string(key), Json());
}

Result<int64_t> readNumber(const Json &object, std::string_view key,
                           int least) {
  Json value = member(object, key);
  // JSON has one kind of number, and many writers spell 256 as 256.0.
  double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::floor(number) || number < least || number > INT32_MAX)
    return makeError("'", key, "' must be a whole number from ", least, " to ",
                     INT32_MAX, ", but is ",
                     value.is_null() ? "missing" : value.dump());
  return value.get<int64_t>();
}

/// Targets and formats that this release lacks are legal, so that several
/// releases can share a table.
Result<TuningKey> readKey(const Json &entry) {
  Json target = member(entry, "target");
  if (!target.is_string())
    return makeError("'target' must be a name, such as \"sm_90a\"");
  Json formats = member(entry, "formats");
  if (!formats.is_array() || formats.empty() ||
      !std::ranges::all_of(formats, &Json::is_string))
    return makeError("'formats' must be a list of names, such as \"q4_k\"");
  TuningKey key{target.get<std::string>(),
                formats.get<std::vector<std::string>>()};
  for (auto [name, size] : keySizes) {
    Result<int64_t> value = readNumber(entry, name, 1);
    MOE_TRY(value);
    key.*size = *value;
  }
  return key;
}

Result<Schedule> readSchedule(const Json &object) {
  std::vector<std::string_view> names(scheduleFields.size());
  std::ranges::transform(scheduleFields, names.begin(), &ScheduleField::name);
  MOE_TRY(checkKeys(object, "'schedule'", names));
  Schedule schedule;
  for (const ScheduleField &field : scheduleFields) {
    if (!object.contains(std::string(field.name)))
      continue;
    Result<int64_t> value = readNumber(object, field.name, 0);
    MOE_TRY(value);
    schedule.*field.member = *value;
  }
  MOE_TRY(checkSchedule(schedule));
  return schedule;
}

Status addEntry(TuningTable &table, const Json &entry) {
  MOE_TRY(checkKeys(
      entry, "it",
      {"target", "formats", "hidden", "experts", "used", "width", "schedule"}));
  Result<TuningKey> key = readKey(entry);
  MOE_TRY(key);
  Result<Schedule> schedule = readSchedule(member(entry, "schedule"));
  MOE_TRY(schedule);
  if (!table.emplace(*key, *schedule).second)
    return makeError("an earlier entry is also for ", toString(*key));
  return {};
}

} // namespace

Result<TuningTable> parseTuningTable(std::string_view text) {
  Result<Json> root = parseJson(text);
  MOE_TRY(root);
  if (!root->contains("version"))
    return makeError("it has no 'version'; make a table with moe-tune");
  Result<int64_t> version = readNumber(*root, "version", 1);
  MOE_TRY(version);
  if (*version != tableVersion)
    return makeError("it has version ", *version, ", and this moec reads ",
                     tableVersion, "; upgrade moec, or tune into a new file");
  MOE_TRY(checkKeys(*root, "it", {"version", "entries"}));
  Json entries = member(*root, "entries");
  if (!entries.is_array())
    return makeError("'entries' must be a list");
  TuningTable table;
  for (const Json &entry : entries)
    if (Status added = addEntry(table, entry); !added)
      return makeError("entry ", table.size() + 1, ": ", added.error().message);
  return table;
}

Result<TuningTable> parseTuningTable(std::string_view text,
                                     const std::string &path) {
  Result<TuningTable> table = parseTuningTable(text);
  if (!table)
    return makeError(path,
                     " is not a valid tuning table: ", table.error().message);
  return table;
}

Result<TuningTable> readTuningTable(const std::string &path) {
  Result<MappedFile> file = MappedFile::open(path);
  MOE_TRY(file);
  return parseTuningTable(file->text(), path);
}

std::string printTuningTable(const TuningTable &table) {
  Json entries = Json::array();
  for (const auto &[key, schedule] : table) {
    Json entry = {{"target", key.target}, {"formats", key.formats}};
    for (auto [name, size] : keySizes)
      entry[name] = key.*size;
    entry["schedule"] = Json::object();
    for (const ScheduleField &field : scheduleFields)
      if (int64_t value = schedule.*field.member)
        entry["schedule"][std::string(field.name)] = value;
    entries.push_back(entry);
  }
  return Json{{"version", tableVersion}, {"entries", entries}}.dump(2) + "\n";
}

std::string toString(const TuningKey &key) {
  std::string text = key.target + ",";
  for (const std::string &format : key.formats)
    text += " " + format;
  for (auto [name, size] : keySizes)
    text.append(", ").append(name).append(" " + std::to_string(key.*size));
  return text;
}

std::string toString(const Schedule &schedule) {
  std::string text;
  for (const ScheduleField &field : scheduleFields)
    if (int64_t value = schedule.*field.member)
      text.append(text.empty() ? "" : ", ")
          .append(field.name)
          .append(" " + std::to_string(value));
  return text.empty() ? "the default" : text;
}

Schedule fillIn(Schedule schedule, const Schedule &fallback) {
  for (const ScheduleField &field : scheduleFields)
    if (schedule.*field.member == 0)
      schedule.*field.member = fallback.*field.member;
  return schedule;
}

} // namespace moe
