// Real kernels from moe-compile, on the CPU and on a real GPU.

#include "Fixture.h"
#include "RandomWeights.h"
#include "gpu/Graph.h"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

using namespace moe;
using test::Floats;
namespace fs = std::filesystem;

namespace {

constexpr uint32_t hidden = 256;
constexpr uint32_t used = 2;
constexpr uint32_t maxTokens = 512;

const char *const layerIr = R"mlir(
!experts = tensor<16x256x256x!moe.quant<q4_k>>
!slots = tensor<?x2x256xf32>
!ids = tensor<?x2xi32>
!rows = tensor<?x256xf32>
func.func @layer(%x: !rows {moe.name = "x"}) -> (!rows {moe.name = "y"}, !ids {moe.name = "ids"}) {
  %router = moe.weight "router" : tensor<16x256xf32>
  %logits = moe.mul_mat %router, %x : (tensor<16x256xf32>, !rows) -> tensor<?x16xf32>
  %scores = moe.soft_max %logits : tensor<?x16xf32>
  %order = moe.argsort desc %scores : tensor<?x16xf32> -> tensor<?x16xi32>
  %ids = moe.view %order offset 0 strides [64, 4] : tensor<?x16xi32> -> !ids
  %column = moe.reshape %scores : tensor<?x16xf32> -> tensor<?x16x1xf32>
  %shares = moe.get_rows %column, %ids : (tensor<?x16x1xf32>, !ids) -> tensor<?x2x1xf32>
  %input = moe.reshape %x : !rows -> tensor<?x1x256xf32>
  %gate = moe.weight "gate" : !experts
  %up = moe.weight "up" : !experts
  %down = moe.weight "down" : !experts
  %0 = moe.mul_mat_id %gate, %input, %ids : (!experts, tensor<?x1x256xf32>, !ids) -> !slots
  %1 = moe.mul_mat_id %up, %input, %ids : (!experts, tensor<?x1x256xf32>, !ids) -> !slots
  %2 = moe.glu swiglu %0, %1 : !slots
  %3 = moe.mul_mat_id %down, %2, %ids : (!experts, !slots, !ids) -> !slots
  %4 = moe.mul %3, %shares : (!slots, tensor<?x2x1xf32>) -> !slots
  %5 = moe.view %4 offset 0 strides [2048, 4] : !slots -> !rows
  %6 = moe.view %4 offset 1024 strides [2048, 4] : !slots -> !rows
  %y = moe.add %5, %6 : !rows
  return %y, %ids : !rows, !ids
}
)mlir";

std::string quoted(const fs::path &path) {
  std::string text = "'";
  for (char character : path.string())
    text += character == '\'' ? "'\\''" : std::string(1, character);
  return text + "'";
}

/// Compiles once for each target. The result is empty if that failed.
const std::string &compile(const std::string &target) {
  static std::map<std::string, std::string> artifacts;
  auto [entry, isNew] = artifacts.try_emplace(target);
  std::string folder = testing::TempDir() + "moec-XXXXXX";
  if (!isNew || !mkdtemp(folder.data()))
    return entry->second;
  fs::path source = fs::path(folder) / "layer.mlir";
  fs::path output = fs::path(folder) / "layer.moe";
  std::ofstream(source) << layerIr;
  std::string command =
      quoted(
          fs::read_symlink("/proc/self/exe").replace_filename("moe-compile")) +
      " " + quoted(source) + " --target " + target + " --max-tokens " +
      std::to_string(maxTokens) + " -o " + quoted(output);
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(command.c_str()) == 0) {
    std::ifstream file(output, std::ios::binary);
    entry->second.assign(std::istreambuf_iterator<char>(file), {});
  }
  fs::remove_all(folder);
  return entry->second;
}

class Compiled : public test::LayerTest {
protected:
  moe_device kind() const {
    if (GetParam() == "cpu")
      return MOE_CPU;
    return GetParam() == "cuda" ? MOE_CUDA : MOE_HIP;
  }

  void SetUp() override {
    const char *target = nullptr;
    if (moe_device_target(kind(), 0, &target) != MOE_OK)
      GTEST_SKIP() << moe_last_error();
    const std::string &file = compile(target);
    ASSERT_OK(
        moe_artifact_open_memory(file.data(), file.size(), artifact.out()));
    ASSERT_OK(moe_context_create(artifact, nullptr, context.out()));

    auto tensors = listTensors(artifact, 0, MOE_WEIGHT);
    ASSERT_TRUE(tensors);
    std::vector<const moe_tensor *> pointers;
    for (moe_tensor &tensor : *tensors) {
      weights.push_back(randomWeights(*findFormat(tensor.type), tensor.bytes,
                                      tensor.shape[tensor.rank - 1], random));
      tensor.data = weights.back().data();
      pointers.push_back(&tensor);
    }
    ASSERT_OK(moe_layer_bind_memory(context, 0, pointers.data(),
                                    pointers.size(), layer.out()));
  }

  Floats randomRows(uint32_t tokens) {
    std::normal_distribution<float> normal;
    Floats values(tokens * hidden);
    for (float &value : values)
      value = normal(random);
    return values;
  }

  /// NaN equals nothing, so a row that is never written fails a comparison.
  float *unwritten(uint32_t tokens) {
    return upload(Floats(tokens * hidden, NAN));
  }

  Floats eager(const Floats &x, int32_t *ids = nullptr,
               const moe_run_args &args = {}) {
    uint32_t tokens = x.size() / hidden;
    float *y = unwritten(tokens);
    EXPECT_OK(run(tokens, upload(x), y, ids, args));
    Floats result = download(y, x.size());
    EXPECT_NE(result, Floats(x.size(), 0));
    return result;
  }

  /// Captures at `tokens`, runs a long batch, and replays with new routing.
  void expectReplaysLikeEager(uint32_t tokens) {
    float *x = upload(randomRows(tokens));
    float *y = unwritten(tokens);
    int32_t *ids = upload(std::vector<int32_t>(tokens * used));
    auto graph = gpu::Graph::capture(kind(), 0, [&](void *stream) {
      return toStatus(run(tokens, x, y, ids, {.stream = stream}));
    });
    ASSERT_TRUE(graph) << graph.error().message;

    std::set<std::vector<int32_t>> routings;
    for (int round = 0; round < 4; ++round) {
      eager(randomRows(maxTokens));
      Floats next = randomRows(tokens);
      overwrite(x, next);
      Result<double> replayed = (*graph)->replay();
      ASSERT_TRUE(replayed) << replayed.error().message;
      EXPECT_EQ(download(y, next.size()), eager(next));
      routings.insert(download(ids, tokens * used));
    }
    EXPECT_GT(routings.size(), 1U);
  }

  std::mt19937_64 random{hidden};
  std::vector<std::vector<uint8_t>> weights;
};
INSTANTIATE_TEST_SUITE_P(Layer, Compiled, testing::Values("cpu", "cuda", "hip"),
                         test::nameOf);

TEST_P(Compiled, TakesNoTokensAndNullPointers) {
  EXPECT_OK(run(0, nullptr, nullptr));
}

TEST_P(Compiled, RefusesTheOutputAtTheInputsAddress) {
  Floats before = randomRows(3);
  float *x = upload(before);
  EXPECT_REFUSED(run(3, x, x), MOE_BAD_ARGUMENT, "output y overlaps input x");
  EXPECT_EQ(download(x, before.size()), before);
}

TEST_P(Compiled, GivesTheSameBitsWithAndWithoutIds) {
  for (uint32_t tokens : {1, 9, 300}) {
    Floats x = randomRows(tokens);
    EXPECT_EQ(eager(x), eager(x, upload(std::vector<int32_t>(tokens * used))));
  }
}

TEST_P(Compiled, GivesTheSameBitsInAnExactWorkspaceOfGarbage) {
  for (uint32_t tokens : {1, 9, 300}) {
    uint64_t bytes = 0;
    ASSERT_OK(moe_artifact_workspace_bytes(artifact, tokens, &bytes));
    void *workspace = upload(std::vector<uint8_t>(bytes, 0xff));
    Floats x = randomRows(tokens);
    EXPECT_EQ(
        eager(x, nullptr, {.workspace = workspace, .workspace_bytes = bytes}),
        eager(x));
  }
}

class Captured : public Compiled {};
INSTANTIATE_TEST_SUITE_P(Layer, Captured, testing::Values("cuda", "hip"),
                         test::nameOf);

TEST_P(Captured, ReplaysOneTokenWithNewRouting) { expectReplaysLikeEager(1); }
TEST_P(Captured, ReplaysABatchWithNewRouting) { expectReplaysLikeEager(200); }

} // namespace
