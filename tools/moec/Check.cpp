#include "Check.h"

#include "Report.h"
#include "Trial.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <span>
#include <sstream>

namespace moe {

/// Rounding tips some tokens' choice of experts, so a trained model differs by
/// a few percent. Wrong experts differ by far more.
constexpr double mostDifference = 0.15;
/// So short a measurement is noisy.
constexpr double leastSpeedUp = 0.9;

static std::ostringstream findings;

static std::ostream &startLine(const char *label) {
  return findings << std::left << std::setw(12) << label << std::fixed;
}

static bool conclude(const std::string &fault) {
  startLine("Verdict") << (fault.empty() ? "all is well" : fault) << '\n';
  return fault.empty();
}

/// Relative L2, of logits less their mean, which changes no probability.
static double measureDifference(std::span<const float> ours,
                                std::span<const float> stock) {
  auto meanOf = [](std::span<const float> row) {
    return std::accumulate(row.begin(), row.end(), 0.0) / double(row.size());
  };
  double ourMean = meanOf(ours);
  double stockMean = meanOf(stock);
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < stock.size(); ++i) {
    error += std::pow(ours[i] - ourMean - (stock[i] - stockMean), 2);
    size += std::pow(stock[i] - stockMean, 2);
  }
  if (error == 0)
    return 0;
  return std::isnan(error) ? INFINITY : std::sqrt(error / size);
}

static bool reportLogits(const Trial &ours, const Trial &stock) {
  size_t width = stock.measurement->vocabulary;
  std::vector<double> differences;
  size_t same = 0;
  for (size_t first = 0; first < stock.logits.size(); first += width) {
    auto a = std::span(ours.logits).subspan(first, width);
    auto b = std::span(stock.logits).subspan(first, width);
    differences.push_back(measureDifference(a, b));
    same += std::ranges::max_element(a) - a.begin() ==
            std::ranges::max_element(b) - b.begin();
  }
  std::ranges::sort(differences);
  double median = differences[differences.size() / 2];
  startLine("Logits") << std::setprecision(1) << "differ by " << 100 * median
                      << "% (at worst " << 100 * differences.back() << "%); "
                      << same << " of " << differences.size()
                      << " likeliest tokens are the same\n";
  return median <= mostDifference && std::isfinite(differences.back());
}

static bool reportSpeed(const char *label, int32_t tokens, double ours,
                        double stock) {
  startLine(label) << std::setprecision(1) << tokens / stock
                   << " tokens/s without, " << tokens / ours
                   << " with: " << std::setprecision(2) << stock / ours
                   << "x, over " << tokens << " tokens\n";
  return stock / ours >= leastSpeedUp;
}

/// Says why there is nothing to compare, or nothing.
static std::string reportStart(const Trial &trial, const std::string &program) {
  if (!trial.refusal.empty())
    return "the plug-in does not start: " + trial.refusal;
  bool takesLayers = false;
  bool leavesLayers = false;
  for (const std::string &message : trial.messages) {
    bool takes = message.find(": took ") != std::string::npos;
    bool leaves = message.find(": left ") != std::string::npos;
    if (takes || leaves || message.find(": keeps ") != std::string::npos)
      startLine("Layers") << message << '\n';
    takesLayers |= takes;
    leavesLayers |= leaves;
  }
  if (!trial.failure.empty())
    return program + " " + trial.failure;
  if (!trial.loadsLibraries)
    return "the plug-in does not start: " + program +
           " is static or set-uid, and loads no library that it is given";
  if (trial.messages.empty())
    return "the plug-in does not start: " + program +
           " loaded no model through a shared llama.cpp; give it one with -m";
  if (!takesLayers)
    return leavesLayers ? "the plug-in takes no layer"
                        : "the model has no experts to take";
  if (!trial.measurement)
    return "the plug-in works, but " + program +
           " ran no batch, so its logits and speed cannot be compared";
  return "";
}

static Result<bool> compare(char *const *command) {
  Result<Trial> ours = Trial::run(command, /*withPlugin=*/true);
  MOE_TRY(ours);
  for (const std::string &message : ours->messages)
    if (message.starts_with("started ") || message.starts_with("tried "))
      startLine("Plug-in") << message << '\n';
  if (std::string fault = reportStart(*ours, command[0]); !fault.empty())
    return conclude(fault);

  Result<Trial> stock = Trial::run(command, /*withPlugin=*/false);
  MOE_TRY(stock);
  if (!stock->measurement || stock->logits.size() != ours->logits.size() ||
      stock->measurement->promptTokens != ours->measurement->promptTokens)
    return conclude(
        "there is nothing to compare with: without the plug-in, " +
        std::string(command[0]) + " " +
        (stock->failure.empty() ? "runs differently" : stock->failure));
  const probe::Measurement &with = *ours->measurement;
  const probe::Measurement &without = *stock->measurement;
  bool agrees = reportLogits(*ours, *stock);
  bool isFast = reportSpeed("Prompt", with.promptTokens, with.promptSeconds,
                            without.promptSeconds);
  isFast &= reportSpeed("Generation", with.generatedTokens,
                        with.generationSeconds, without.generationSeconds);
  if (!agrees)
    return conclude(
        "the logits disagree; do not use the plug-in for this model");
  return conclude(isFast ? "" : "the plug-in is slower here");
}

Result<bool> checkProgram(char *const *command, const char *reportPath) {
  Result<bool> isWell = compare(command);
  std::cout << findings.str();
  if (isWell && reportPath)
    MOE_TRY(writeReport(reportPath, findings.str()));
  return isWell;
}

} // namespace moe
