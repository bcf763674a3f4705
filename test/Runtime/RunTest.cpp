// Running, on the CPU driver and on the CUDA driver over the fake libcuda.

#include "Toy.h"

using namespace toy;

namespace {

using Running = ToyTest;
INSTANTIATE_TEST_SUITE_P(Toy, Running,
                         testing::Values("cpu", "sm_90a", "gfx1100"),
                         moe::test::nameOf);

TEST_P(Running, ServesEveryTokenCountThroughVariantsAndChunks) {
  ASSERT_OK(start());
  for (uint32_t tokens = 1; tokens <= maxTokens; ++tokens)
    expectRight(tokens);
}

TEST_P(Running, TakesNoTokensAndNullPointers) {
  ASSERT_OK(start());
  moe_run_args args{sizeof args};
  EXPECT_OK(moe_layer_run(layer, &args));
}

TEST_P(Running, RefusesNoTokensIfAnOutputWouldStayUnwritten) {
  program(description).outputs[1]->shape = {maxTokens};
  ASSERT_OK(start());
  EXPECT_REFUSED(run(0, nullptr, nullptr), MOE_BAD_ARGUMENT,
                 "output ids has a fixed size");
}

TEST_P(Running, KeepsAnUnwantedOutputForTheLaunchesThatReadIt) {
  ASSERT_OK(start());
  Floats x = pattern(maxTokens * columns);
  float *y = upload(Floats(maxTokens * width));
  ASSERT_OK(run(maxTokens, upload(x), y, nullptr));
  EXPECT_EQ(download(y, maxTokens * width), expected(weight, x));
}

TEST_P(Running, RefusesBadPointersBeforeAnyLaunch) {
  ASSERT_OK(start());
  const Floats before = pattern(256);
  float *x = upload(before);
  float *y = x + 64;
  float *ids = x + 128;
  auto refuses = [&](const void *x, void *y, void *ids, const char *text) {
    EXPECT_REFUSED(run(2, x, y, ids), MOE_BAD_ARGUMENT, text);
  };
  refuses(x, x, ids, "output y overlaps input x");
  refuses(x, x + columns, ids, "output y overlaps input x");
  refuses(y + width, y, ids, "output y overlaps input x");
  refuses(x, y, y + 20, "output ids overlaps output y");
  refuses(nullptr, y, ids, "input x is null");
  refuses(x, nullptr, ids, "output y is null");
  size_t skew = GetParam() == "cpu" ? 2 : 8;
  refuses(reinterpret_cast<char *>(x) + skew, y, ids, "input x is not aligned");
  refuses(x, reinterpret_cast<char *>(y) + skew, ids,
          "output y is not aligned");
  EXPECT_EQ(download(x, before.size()), before);

  EXPECT_OK(run(2, x, x + 2 * columns, ids)) << " (adjacent buffers)";
}

TEST_P(Running, RefusesTooManyTokens) {
  options.max_tokens = 8;
  ASSERT_OK(start());
  expectRight(8);
  EXPECT_REFUSED(run(9, nullptr, nullptr), MOE_BAD_ARGUMENT,
                 "the context was created for 8");
  EXPECT_REFUSED(run(maxTokens + 1, nullptr, nullptr), MOE_BAD_ARGUMENT,
                 "larger --max-tokens");
  options.max_tokens = maxTokens + 1;
  freeMemory();
  EXPECT_REFUSED(createContext(), MOE_BAD_ARGUMENT, "too many tokens");
}

TEST_P(Running, StaysInsideTheCallersWorkspace) {
  options.caller_workspace = 1;
  ASSERT_OK(start());
  uint64_t bytes = 0;
  ASSERT_OK(moe_artifact_workspace_bytes(artifact, 9, &bytes));
  EXPECT_EQ(bytes, 256 + 9 * (16 + rowBytes));
  const std::vector<uint8_t> garbage(bytes + 256, 0xab);
  uint8_t *workspace = upload(garbage);
  expectRight(9, {.workspace = workspace, .workspace_bytes = bytes});
  EXPECT_NE(download(workspace, garbage.size()), garbage);
  EXPECT_EQ(download(workspace + bytes, 256), std::vector<uint8_t>(256, 0xab));
}

TEST_P(Running, RefusesABadWorkspace) {
  options.caller_workspace = 1;
  ASSERT_OK(start());
  float *x = upload(Floats(1024));
  float *y = upload(Floats(1024));
  float *spare = upload(Floats(1024));
  auto refuses = [&](void *workspace, uint64_t bytes, const char *text) {
    EXPECT_REFUSED(run(1, x, y, nullptr,
                       {.workspace = workspace, .workspace_bytes = bytes}),
                   MOE_BAD_ARGUMENT, text);
  };
  refuses(nullptr, 4096, "has 0 bytes, and 1 tokens need 320");
  refuses(spare, 319, "has 319 bytes");
  refuses(spare + 4, 2048, "the workspace is not aligned to 256");
  refuses(x, 4096, "the workspace overlaps input x");
  refuses(y, 4096, "output y overlaps the workspace");
}

TEST_P(Running, ChecksTheSizeOfItsArguments) {
  ASSERT_OK(start());
  struct {
    moe_run_args known;
    uint64_t newer;
  } args{};
  EXPECT_REFUSED(moe_layer_run(layer, &args.known), MOE_BAD_ARGUMENT, "sizeof");
  args.known.size = sizeof args;
  EXPECT_OK(moe_layer_run(layer, &args.known));
  args.newer = 1;
  EXPECT_REFUSED(moe_layer_run(layer, &args.known), MOE_BAD_ARGUMENT,
                 "does not know");
  EXPECT_REFUSED(moe_layer_run(layer, nullptr), MOE_BAD_ARGUMENT, "'args'");
  EXPECT_REFUSED(moe_layer_run(nullptr, &args.known), MOE_BAD_ARGUMENT,
                 "'layer'");
}

TEST_P(Running, OutlivesTheHandlesThatItCameFrom) {
  ASSERT_OK(start());
  ASSERT_OK(createContext());
  artifact.out();
  expectRight(7);
}

} // namespace
