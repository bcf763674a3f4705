#include "moe/Tuning/Table.h"

#include <gtest/gtest.h>

using namespace moe;

namespace {

const TuningKey qwen{"sm_90a", {"q4_k", "q4_k", "q6_k"}, 2048, 128, 8, 768};

const std::string entry =
    R"({"target": "sm_90a", "formats": ["f16"], "hidden": 64, "experts": 8,
        "used": 2, "width": 32, "schedule": {"tile-height": 64}})";

std::string tableOf(const std::string &entries) {
  return R"({"version": 1, "entries": [)" + entries + "]}";
}

std::string changed(const std::string &from, const std::string &to) {
  std::string text = tableOf(entry);
  return text.replace(text.find(from), from.size(), to);
}

TEST(Table, ReadsVersion1) {
  auto table = readTuningTable(MOE_TEST_INPUTS "/version-1.json");
  ASSERT_TRUE(table) << table.error().message;
  EXPECT_EQ(table->size(), 2U);
  EXPECT_EQ(table->at(qwen), (Schedule{4, 8192, 96}));
}

TEST(Table, ReadsWhatItPrints) {
  TuningKey future{"sm_999", {"q1_z"}, 1, 2, 3, 4};
  TuningTable table{{qwen, {.matvecWarps = 1024}}, {future, {}}};
  auto read = parseTuningTable(printTuningTable(table));
  ASSERT_TRUE(read) << read.error().message;
  EXPECT_EQ(*read, table);
}

TEST(Table, TakesAnySpellingOfAWholeNumber) {
  for (const char *number : {"64.0", "6.4e1"}) {
    auto table = parseTuningTable(changed("64", number));
    ASSERT_TRUE(table) << table.error().message;
    EXPECT_EQ(*table, *parseTuningTable(tableOf(entry)));
  }
}

TEST(Table, NamesWhatIsWrong) {
  ASSERT_TRUE(parseTuningTable(tableOf(entry)));
  const std::pair<std::string, std::string> cases[] = {
      {"", "not JSON"},
      {tableOf(entry) + "x", "not JSON: parse error at line 2"},
      {changed("64", "1e999"), "not JSON"},
      {std::string(100000, '['), "nested too deeply"},
      {"[]", "no 'version'"},
      {R"({"version": 2, "other": 0})", "version 2, and this moec reads 1"},
      {R"({"version": "1"})", "'version' must be a whole number"},
      {R"({"version": 1})", "'entries' must be a list"},
      {changed("entries", "layers"), "unknown key 'layers'"},
      {tableOf(entry + ",3"), "entry 2: it must be an object"},
      {tableOf(entry + "," + entry), "entry 2: an earlier entry is also for"},
      {changed("hidden", "model"), "unknown key 'model'"},
      {changed("hidden", "width"), "two keys \"width\""},
      {changed("\"sm_90a\"", "90"), "'target' must be a name"},
      {changed("\"f16\"", ""), "'formats' must be a list of names"},
      {changed("\"f16\"", "1"), "'formats' must be a list of names"},
      {changed("\"hidden\": 64,", ""), "but is missing"},
      {changed("64", "0"), "'hidden' must be a whole number from 1"},
      {changed("64", "-1"), "but is -1"},
      {changed("64", "64.5"), "but is 64.5"},
      {changed("64", "18446744073709551615"), "'hidden' must be"},
      {changed("{\"tile-height\": 64}", "1"), "'schedule' must be an object"},
      {changed("tile-height", "tile"), "choose from: matvec-tokens, matvec-"},
      {changed("64}", "70}"), "tile-height must be a multiple of 16"},
      {changed("64}", "4096}"), "tile-height must be from 16 to"},
  };
  for (const auto &[text, message] : cases) {
    auto table = parseTuningTable(text);
    ASSERT_FALSE(table) << message;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, message, table.error().message);
  }
}

} // namespace
