// A layer from moe-compile with random weights, on the kind of device that the
// test's parameter names.

#ifndef MOE_TEST_RUNTIME_COMPILEDLAYER_H
#define MOE_TEST_RUNTIME_COMPILEDLAYER_H

#include "Fixture.h"

#include <functional>
#include <random>

namespace moe::test {

class CompiledLayer : public LayerTest {
public:
  static constexpr uint32_t hidden = 256;
  static constexpr uint32_t used = 2;
  static constexpr uint32_t maxTokens = 512;

protected:
  /// The layer may read `weights` in place.
  ~CompiledLayer() override { layer.out(); }

  moe_device kind() const;
  /// Skips the test if there is no such device.
  void open(const std::string &flags, int width);
  /// Replaces the context and the layer. The weights stay the same.
  void bind(moe_context_options options = {});

  Floats randomRows(uint32_t tokens);
  /// NaN equals nothing, so a row that is never written fails a comparison.
  float *unwritten(uint32_t tokens);
  Floats eager(const Floats &x, int32_t *ids = nullptr,
               const moe_run_args &args = {});
  /// Captures at `tokens`, runs a long batch, and replays with new routing. The
  /// results may differ from eager ones by a relative `error`.
  void expectReplaysLikeEager(uint32_t tokens, double error = 0);

  std::mt19937_64 random{hidden};
  std::vector<std::vector<uint8_t>> weights;
  /// Gives the address at which a weight is bound.
  std::function<const void *(std::span<const uint8_t>)> place =
      [](std::span<const uint8_t> bytes) { return bytes.data(); };
};

double relativeError(const Floats &actual, const Floats &expected);

} // namespace moe::test

#endif // MOE_TEST_RUNTIME_COMPILEDLAYER_H
