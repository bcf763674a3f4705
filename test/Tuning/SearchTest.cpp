#include "moe/Tuning/Search.h"

#include <cmath>
#include <functional>
#include <gtest/gtest.h>

using namespace moe;
using namespace moe::tuning;

namespace {

/// A card whose times and results are formulas.
struct Card : Measurer {
  using Formula = std::function<double(const Schedule &, uint32_t tokens)>;

  explicit Card(Formula time) : time(std::move(time)) {}

  Result<std::vector<Schedule>>
  prepare(const std::vector<Schedule> &schedules) override {
    batches.push_back(schedules.size());
    std::vector<Schedule> kept = schedules;
    std::erase(kept, uncompilable);
    return kept;
  }

  Result<std::vector<Sample>>
  measure(const Schedule &schedule,
          const std::vector<uint32_t> &tokens) override {
    if (schedule == uncompilable || schedule == faulting)
      return Error{"fault"};
    std::vector<Sample> samples;
    for (uint32_t count : tokens) {
      samples.push_back({time(schedule, count), std::vector<float>(count, 1)});
      samples.back().result.back() = lastRow(schedule, count);
    }
    return samples;
  }

  Outcome tune(const std::vector<uint32_t> &tokens = {1, 4, 16, 2048}) {
    Result<Outcome> outcome = search(*this, tokens);
    EXPECT_TRUE(outcome);
    return outcome ? *outcome : Outcome{};
  }

  Formula time;
  Formula lastRow = [](auto, auto) { return 1; };
  Schedule uncompilable{-1};
  Schedule faulting{-1};
  std::vector<size_t> batches;
};

double favourTallTiles(const Schedule &schedule, uint32_t) {
  return 100 - schedule.tileHeight / 8.0;
}

TEST(Search, CombinesTheBestOfEachNumberInTwoRoundsOfCompiles) {
  Card card([](const Schedule &s, uint32_t tokens) {
    if (tokens == 2048)
      return s.tileHeight == 96 ? 80 : s.tileHeight == 128 ? 90 : 100;
    return 100 - (s.matvecWarps == 2048 ? 10 : 0) -
           (s.matvecTokens == 16 && tokens == 16 ? 20 : 0);
  });
  Outcome outcome = card.tune({1, 2, 4, 8, 16, 2048});
  EXPECT_EQ(outcome.schedule, (Schedule{16, 2048, 96}));
  EXPECT_EQ(card.batches, (std::vector<size_t>{16, 1}));
  EXPECT_EQ(outcome.timings.at(4).tokens, 16U);
  EXPECT_EQ(outcome.timings.at(4).defaultMicroseconds, 100);
  EXPECT_EQ(outcome.timings.at(4).tunedMicroseconds, 70);
}

TEST(Search, KeepsTheDefaultAgainstASmallGain) {
  Card card([](const Schedule &s, auto) { return s.tileHeight ? 98 : 100; });
  EXPECT_EQ(card.tune().schedule, Schedule{});
}

TEST(Search, AsksForMoreWhenTheDefaultIsUnsteady) {
  int runs = 0;
  Card card([&](const Schedule &s, auto) {
    return s.tileHeight ? 90 : 100 + 8 * runs++;
  });
  EXPECT_EQ(card.tune({2048}).schedule, Schedule{});
}

TEST(Search, RefusesAWinThatDoesNotRepeat) {
  int runs = 0;
  Card card([&](const Schedule &s, auto) {
    return s.tileHeight == 64 && runs++ == 0 ? 50 : 100;
  });
  EXPECT_EQ(card.tune({2048}).schedule, Schedule{});
}

TEST(Search, RefusesAGainThatCostsAtAnotherTokenCount) {
  Card card([](const Schedule &s, uint32_t tokens) {
    return !s.tileHeight ? 100 : tokens == 16 ? 110 : 50;
  });
  EXPECT_EQ(card.tune().schedule, Schedule{});
  EXPECT_NE(card.tune({2048}).schedule, Schedule{});
}

TEST(Search, TakesTheBetterOfTwoWinnersThatHarmTogether) {
  Card card([](const Schedule &s, auto) {
    bool tokens = s.matvecTokens == 4;
    bool warps = s.matvecWarps == 1024;
    return tokens && warps ? 120 : tokens ? 90 : warps ? 80 : 100;
  });
  EXPECT_EQ(card.tune().schedule, Schedule{.matvecWarps = 1024});
}

TEST(Search, LeavesOutACandidateWithOneWrongRow) {
  for (double wrong : {1.1, double(NAN), double(INFINITY)}) {
    Card card(favourTallTiles);
    card.lastRow = [&](const Schedule &s, auto) {
      return s.tileHeight == 192 ? wrong : s.tileHeight ? 1.01 : 1;
    };
    Outcome outcome = card.tune();
    EXPECT_EQ(outcome.schedule, Schedule{.tileHeight = 160});
    EXPECT_EQ(outcome.wrong, std::vector{Schedule{.tileHeight = 192}});
  }
}

TEST(Search, SkipsWhatDidNotCompile) {
  Card card(favourTallTiles);
  card.uncompilable = {.tileHeight = 192};
  EXPECT_EQ(card.tune().schedule, Schedule{.tileHeight = 160});
}

TEST(Search, StopsAtAFault) {
  Card card(favourTallTiles);
  card.faulting = {.tileHeight = 96};
  EXPECT_FALSE(search(card, {2048}));
}

TEST(Search, NeedsAResultToCompareWith) {
  for (double useless : {0.0, double(NAN)}) {
    Card card(favourTallTiles);
    card.lastRow = [&](auto, auto) { return useless; };
    EXPECT_FALSE(search(card, {1}));
  }
}

} // namespace
