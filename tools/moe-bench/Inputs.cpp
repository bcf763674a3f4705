#include "Inputs.h"

#include <algorithm>
#include <numeric>

using namespace moe::bench;

constexpr uint64_t normalCount = 262139;

Inputs::Inputs(Routing routing, uint32_t experts)
    : routing(routing), random(experts), normals(normalCount),
      rotation(experts) {
  std::normal_distribution<float> normal;
  std::ranges::generate(normals, [&] { return normal(random); });
  std::iota(rotation.begin(), rotation.end(), 0);
  std::shuffle(rotation.begin(), rotation.end(), random);
}

std::vector<float> Inputs::activations(uint64_t rows, uint64_t width) {
  std::vector<float> values(rows * width);
  float shared = routing == Routing::Skewed ? 0.6F : 0;
  float own = routing == Routing::Skewed ? 0.8F : 1;
  uint64_t direction = random() % normalCount;
  const float *pool = normals.data();
  float *value = values.data();
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t start = random() % normalCount;
    for (uint64_t i = 0; i < width; ++i)
      *value++ = own * pool[(start + i) % normalCount] +
                 shared * pool[(direction + i) % normalCount];
  }
  return values;
}

std::vector<int32_t> Inputs::ids(uint64_t rows, uint64_t slots) {
  std::vector<double> popularity(rotation.size(), 1);
  if (routing == Routing::Skewed)
    for (size_t rank = 0; rank < popularity.size(); ++rank)
      popularity[rank] = 1.0 / (rank + 1);
  std::discrete_distribution<int32_t> draw(popularity.begin(),
                                           popularity.end());
  bool distinct = slots <= rotation.size();
  std::vector<int32_t> chosen;
  while (chosen.size() < rows * slots) {
    int32_t expert = draw(random);
    auto rowBegin = chosen.end() - chosen.size() % slots;
    if (!distinct || std::find(rowBegin, chosen.end(), expert) == chosen.end())
      chosen.push_back(expert);
  }
  moveToColdExperts(chosen);
  return chosen;
}

/// Renames the experts to those that have waited longest, so that no cache
/// holds them. The number of rows for each stays as it was drawn.
void Inputs::moveToColdExperts(std::vector<int32_t> &ids) {
  std::vector<int32_t> renamed(rotation.size(), -1);
  for (int32_t &id : ids) {
    if (renamed[id] < 0)
      renamed[id] = rotation[coldest++ % rotation.size()];
    id = renamed[id];
  }
}
