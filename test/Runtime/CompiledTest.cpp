// Real kernels from moe-compile, on the CPU and on a real GPU.

#include "CompiledLayer.h"

using namespace moe;
using test::Floats;

namespace {

class Compiled : public test::CompiledLayer {
protected:
  void SetUp() override {
    open("", hidden);
    if (artifact)
      bind();
  }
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
