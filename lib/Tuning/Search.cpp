#include "moe/Tuning/Search.h"

#include "moe/Tuning/Table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

namespace moe::tuning {
namespace {

/// No candidate takes the matvec for a longer batch.
constexpr uint32_t longestMatvec = 16;
/// Smaller differences in time count as noise, however steady the default is.
constexpr double leastMargin = 0.03;
/// Of a row's L2 norm. The matvec and the GEMM round differently.
constexpr double tolerance = 5e-2;

/// Alternatives for one number, and the token counts that they affect.
struct Axis {
  std::vector<Schedule> candidates;
  std::vector<uint32_t> tokens;
};

std::vector<Axis> makeAxes(const std::vector<uint32_t> &tokens) {
  Axis crossover{{{.matvecTokens = 1}}, {}};
  Axis warps;
  Axis tiles;
  for (uint32_t count : tokens) {
    (count <= longestMatvec ? warps : tiles).tokens.push_back(count);
    if (count > 1 && count <= longestMatvec)
      crossover.candidates.push_back({.matvecTokens = count});
  }
  crossover.tokens = warps.tokens;
  for (int64_t count = 1024; count <= 16384; count *= 2)
    warps.candidates.push_back({.matvecWarps = count});
  for (int64_t height = 64; height <= 192; height += 32)
    tiles.candidates.push_back({.tileHeight = height});
  std::vector<Axis> axes{crossover, warps, tiles};
  std::erase_if(axes, [](const Axis &axis) { return axis.tokens.empty(); });
  return axes;
}

bool agree(const std::vector<float> &actual, const std::vector<float> &expected,
           uint32_t rows) {
  if (actual.size() != expected.size())
    return false;
  size_t width = expected.size() / rows;
  for (size_t row = 0; row < rows; ++row) {
    double error = 0;
    double norm = 0;
    for (size_t i = row * width; i < (row + 1) * width; ++i) {
      double wanted = expected[i];
      error += (actual[i] - wanted) * (actual[i] - wanted);
      norm += wanted * wanted;
    }
    if (std::isnan(error) || error > tolerance * tolerance * norm)
      return false;
  }
  return true;
}

bool isInformative(const std::vector<float> &result) {
  return std::ranges::all_of(result,
                             [](float x) { return std::isfinite(x); }) &&
         std::ranges::any_of(result, [](float x) { return x != 0; });
}

/// A candidate whose results were right.
struct Trial {
  Schedule schedule;
  std::map<uint32_t, double> microseconds;
};

class Search {
public:
  Search(Measurer &measurer, const std::vector<uint32_t> &tokens)
      : measurer(measurer), tokens(tokens) {}

  Result<Outcome> run() {
    Result<std::vector<Trial>> winners = findWinners();
    MOE_TRY(winners);
    Result<Trial> best = confirm(*winners);
    MOE_TRY(best);
    Outcome outcome{best->schedule, {}, wrong};
    for (uint32_t count : tokens) {
      double usual = defaults[count].fastest;
      bool isTuned = best->microseconds.contains(count);
      outcome.timings.push_back(
          {count, usual, isTuned ? best->microseconds[count] : usual});
    }
    return outcome;
  }

private:
  struct Baseline {
    double fastest = INFINITY;
    double slowest = 0;
    std::vector<float> result;
  };

  /// The best of each axis on which something wins, the best first.
  Result<std::vector<Trial>> findWinners() {
    std::vector<Axis> axes = makeAxes(tokens);
    std::vector<Schedule> all{Schedule{}};
    for (const Axis &axis : axes)
      all.insert(all.end(), axis.candidates.begin(), axis.candidates.end());
    Result<std::vector<Schedule>> distinct = measurer.prepare(all);
    MOE_TRY(distinct);

    // Measuring the default before and after the others shows the noise.
    MOE_TRY(measureDefault());
    std::vector<std::vector<Trial>> trialsOfAxis;
    for (const Axis &axis : axes) {
      std::vector<Trial> &trials = trialsOfAxis.emplace_back();
      for (const Schedule &candidate : axis.candidates) {
        if (std::ranges::find(*distinct, candidate) == distinct->end())
          continue;
        Result<std::optional<Trial>> trial = attempt(candidate, axis.tokens);
        MOE_TRY(trial);
        if (*trial)
          trials.push_back(**trial);
      }
    }
    MOE_TRY(measureDefault());

    auto byCost = [&](const Trial &trial) { return cost(trial); };
    std::vector<Trial> winners;
    for (std::vector<Trial> &trials : trialsOfAxis) {
      std::erase_if(trials, [&](const Trial &trial) { return !wins(trial); });
      if (!trials.empty())
        winners.push_back(std::ranges::min(trials, {}, byCost));
    }
    std::ranges::sort(winners, {}, byCost);
    return winners;
  }

  /// Among many candidates one may win by luck, and two numbers that each help
  /// may harm together. So only a second win counts, at every token count.
  Result<Trial> confirm(const std::vector<Trial> &winners) {
    Result<std::vector<Schedule>> finalists;
    if (winners.size() > 1) {
      Schedule together;
      for (const Trial &winner : winners)
        together = fillIn(together, winner.schedule);
      finalists = measurer.prepare({together});
      MOE_TRY(finalists);
    }
    for (const Trial &winner : winners)
      finalists->push_back(winner.schedule);
    for (const Schedule &finalist : *finalists) {
      Result<std::optional<Trial>> trial = attempt(finalist, tokens);
      MOE_TRY(trial);
      if (*trial && wins(**trial))
        return **trial;
    }
    return Trial{};
  }

  Status measureDefault() {
    Result<std::vector<Sample>> samples = measurer.measure({}, tokens);
    MOE_TRY(samples);
    for (size_t i = 0; i < tokens.size(); ++i) {
      Sample &sample = (*samples)[i];
      if (!isInformative(sample.result))
        return makeError("the layer's result is all zero or not finite, so no "
                         "candidate can be checked; tune with real weights");
      Baseline &baseline = defaults[tokens[i]];
      baseline.fastest = std::min(baseline.fastest, sample.microseconds);
      baseline.slowest = std::max(baseline.slowest, sample.microseconds);
      baseline.result = std::move(sample.result);
    }
    return {};
  }

  /// Nothing if a result is wrong.
  Result<std::optional<Trial>> attempt(const Schedule &schedule,
                                       const std::vector<uint32_t> &counts) {
    Result<std::vector<Sample>> samples = measurer.measure(schedule, counts);
    MOE_TRY(samples);
    Trial trial{schedule, {}};
    for (size_t i = 0; i < counts.size(); ++i) {
      const Sample &sample = (*samples)[i];
      if (!agree(sample.result, defaults[counts[i]].result, counts[i])) {
        wrong.push_back(schedule);
        return std::optional<Trial>();
      }
      trial.microseconds[counts[i]] = sample.microseconds;
    }
    return std::optional(trial);
  }

  bool wins(const Trial &trial) const {
    bool gains = false;
    for (auto [count, time] : trial.microseconds) {
      const Baseline &baseline = defaults.at(count);
      double noise = std::max(leastMargin * baseline.fastest,
                              2 * (baseline.slowest - baseline.fastest));
      if (time > baseline.fastest + noise)
        return false;
      gains |= time < baseline.fastest - noise;
    }
    return gains;
  }

  /// Each token count weighs the same, however long it takes.
  double cost(const Trial &trial) const {
    double product = 1;
    for (auto [count, time] : trial.microseconds)
      product *= time / defaults.at(count).fastest;
    return product;
  }

  Measurer &measurer;
  const std::vector<uint32_t> &tokens;
  std::map<uint32_t, Baseline> defaults;
  std::vector<Schedule> wrong;
};

} // namespace

Result<Outcome> search(Measurer &measurer,
                       const std::vector<uint32_t> &tokens) {
  return Search(measurer, tokens).run();
}

} // namespace moe::tuning
