// Every later release must keep running an artifact of format version 1.

#include "Fixture.h"

using namespace moe;
using test::Floats;

namespace {

class Version1 : public test::LayerTest {
  void SetUp() override {
    ASSERT_OK(
        moe_artifact_open(MOE_TEST_INPUTS "/version-1.moe", artifact.out()));
  }
};

TEST_F(Version1, StillOpens) {
  moe_artifact_info info{sizeof info};
  ASSERT_OK(moe_artifact_describe(artifact, &info));
  EXPECT_STREQ(info.target, "cpu");
  EXPECT_EQ(info.max_tokens, 8U);
  uint64_t bytes = 0;
  ASSERT_OK(moe_artifact_workspace_bytes(artifact, 8, &bytes));
  EXPECT_EQ(bytes, 0U);
}

TEST_F(Version1, StillRuns) {
#ifdef __x86_64__
  bool suitsThisCpu = __builtin_cpu_supports("x86-64-v3");
#else
  bool suitsThisCpu = false;
#endif
  if (!suitsThisCpu)
    GTEST_SKIP() << "the artifact's code needs x86-64 with AVX2";
  ASSERT_OK(moe_context_create(artifact, nullptr, context.out()));
  const Floats weight = {1, 2, 3, 4, 0, -1, 0, 1};
  moe_tensor tensor{sizeof tensor};
  ASSERT_OK(moe_artifact_tensor(artifact, 0, MOE_WEIGHT, 0, &tensor));
  tensor.data = weight.data();
  const moe_tensor *tensors[] = {&tensor};
  ASSERT_OK(moe_layer_bind_memory(context, 0, tensors, 1, layer.out()));

  const Floats input = {1, 1, 1, 1, 5, 0, 0, 2};
  Floats y(4);
  const void *inputs[] = {input.data()};
  void *outputs[] = {y.data()};
  moe_run_args args{sizeof args, 2, inputs, 1, outputs, 1};
  ASSERT_OK(moe_layer_run(layer, &args));
  EXPECT_EQ(y, (Floats{20, 0, 26, 4}));
}

} // namespace
