#include "CompiledLayer.h"

#include "RandomWeights.h"
#include "gpu/Graph.h"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <set>

namespace fs = std::filesystem;

namespace moe::test {

namespace {

const char *const layerIr = R"mlir(
!experts = tensor<16xWIDTHx256x!moe.quant<q4_k>>
!down = tensor<16x256xWIDTHx!moe.quant<q4_k>>
!inner = tensor<?x2xWIDTHxf32>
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
  %down = moe.weight "down" : !down
  %0 = moe.mul_mat_id %gate, %input, %ids : (!experts, tensor<?x1x256xf32>, !ids) -> !inner
  %1 = moe.mul_mat_id %up, %input, %ids : (!experts, tensor<?x1x256xf32>, !ids) -> !inner
  %2 = moe.glu swiglu %0, %1 : !inner
  %3 = moe.mul_mat_id %down, %2, %ids : (!down, !inner, !ids) -> !slots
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

/// Compiles each layer once. The result is empty if that failed.
const std::string &compile(const std::string &flags, int width) {
  static std::map<std::pair<std::string, int>, std::string> artifacts;
  auto [entry, isNew] = artifacts.try_emplace({flags, width});
  std::string folder = testing::TempDir() + "moec-XXXXXX";
  if (!isNew || !mkdtemp(folder.data()))
    return entry->second;
  fs::path source = fs::path(folder) / "layer.mlir";
  fs::path output = fs::path(folder) / "layer.moe";
  std::ofstream(source) << std::regex_replace(layerIr, std::regex("WIDTH"),
                                              std::to_string(width));
  std::string command =
      quoted(
          fs::read_symlink("/proc/self/exe").replace_filename("moe-compile")) +
      " " + quoted(source) + " " + flags + " --max-tokens " +
      std::to_string(CompiledLayer::maxTokens) + " -o " + quoted(output);
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(command.c_str()) == 0) {
    std::ifstream file(output, std::ios::binary);
    entry->second.assign(std::istreambuf_iterator<char>(file), {});
  }
  fs::remove_all(folder);
  return entry->second;
}

} // namespace

moe_device CompiledLayer::kind() const {
  if (GetParam() == "cpu")
    return MOE_CPU;
  return GetParam() == "cuda" ? MOE_CUDA : MOE_HIP;
}

void CompiledLayer::open(const std::string &flags, int width) {
  const char *target = nullptr;
  if (moe_device_target(kind(), 0, &target) != MOE_OK)
    GTEST_SKIP() << moe_last_error();
  const std::string &file = compile(flags + " --target " + target, width);
  ASSERT_OK(moe_artifact_open_memory(file.data(), file.size(), artifact.out()));
}

void CompiledLayer::bind(moe_context_options options) {
  options.size = sizeof options;
  moe_context *fresh = nullptr;
  ASSERT_OK(moe_context_create(artifact, &options, &fresh));
  freeMemory();
  *context.out() = fresh;

  auto tensors = listTensors(artifact, 0, MOE_WEIGHT);
  ASSERT_TRUE(tensors);
  std::vector<const moe_tensor *> pointers;
  for (moe_tensor &tensor : *tensors) {
    if (weights.size() == pointers.size())
      weights.push_back(randomWeights(*findFormat(tensor.type), tensor.bytes,
                                      tensor.shape[tensor.rank - 1], random));
    tensor.data = place(weights[pointers.size()]);
    pointers.push_back(&tensor);
  }
  ASSERT_OK(moe_layer_bind_memory(context, 0, pointers.data(), pointers.size(),
                                  layer.out()));
}

Floats CompiledLayer::randomRows(uint32_t tokens) {
  std::normal_distribution<float> normal;
  Floats values(tokens * hidden);
  for (float &value : values)
    value = normal(random);
  return values;
}

float *CompiledLayer::unwritten(uint32_t tokens) {
  return upload(Floats(tokens * hidden, NAN));
}

Floats CompiledLayer::eager(const Floats &x, int32_t *ids,
                            const moe_run_args &args) {
  uint32_t tokens = x.size() / hidden;
  float *y = unwritten(tokens);
  EXPECT_OK(run(tokens, upload(x), y, ids, args));
  Floats result = download(y, x.size());
  EXPECT_NE(result, Floats(x.size(), 0));
  return result;
}

void CompiledLayer::expectReplaysLikeEager(uint32_t tokens, double error) {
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
    EXPECT_LE(relativeError(download(y, next.size()), eager(next)), error);
    routings.insert(download(ids, tokens * used));
  }
  EXPECT_GT(routings.size(), 1U);
}

double relativeError(const Floats &actual, const Floats &expected) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double(actual[i]) - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(error / norm);
}

} // namespace moe::test
