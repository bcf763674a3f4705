#ifndef MOE_TOOLS_TUNE_LAYERMEASURER_H
#define MOE_TOOLS_TUNE_LAYERMEASURER_H

#include "moe/Driver/Pipelines.h"
#include "moe/Tuning/Search.h"

namespace moe::tuning {

/// Compiles one layer of a model on all cores, and times it as moe-bench does.
class LayerMeasurer : public Measurer {
public:
  LayerMeasurer(std::string model, int64_t layer, CompileOptions options)
      : model(std::move(model)), layer(layer), options(std::move(options)) {}

  Result<std::vector<Schedule>>
  prepare(const std::vector<Schedule> &schedules) override;
  Result<std::vector<Sample>>
  measure(const Schedule &schedule,
          const std::vector<uint32_t> &tokens) override;

private:
  struct Compiled {
    Schedule schedule;
    std::vector<uint8_t> file;
  };

  Result<std::vector<uint8_t>> compile(const Schedule &schedule) const;

  std::string model;
  int64_t layer;
  CompileOptions options;
  std::vector<Compiled> compiled;
};

} // namespace moe::tuning

#endif // MOE_TOOLS_TUNE_LAYERMEASURER_H
