#include "Toy.h"

#include <algorithm>

using namespace toy;
using namespace moe::schema;

namespace {

using Bind = ToyTest;
INSTANTIATE_TEST_SUITE_P(Toy, Bind, testing::Values("cpu", "sm_90a", "gfx1100"),
                         moe::test::nameOf);

TEST_P(Bind, RefusesTensorsThatDoNotMatch) {
  ASSERT_OK(createContext());
  auto refuses = [&](auto change, const char *text) {
    moe_tensor tensor = tensorOf(weight);
    change(tensor);
    EXPECT_REFUSED(bind(tensor), MOE_BAD_WEIGHTS, text);
    EXPECT_EQ(layer, nullptr);
  };
  refuses([](moe_tensor &t) { t.name = "v"; }, "tensor w is missing");
  refuses([](moe_tensor &t) { t.type = "f16"; }, "w is f16 [2, 6, 4], but");
  refuses([](moe_tensor &t) { t.rank = 2; }, "expects f32 [2, 6, 4]");
  refuses([](moe_tensor &t) { t.bytes -= 4; }, "has 188 bytes");
  refuses([](moe_tensor &t) { t.data = nullptr; }, "lacks its");
  EXPECT_REFUSED(moe_layer_bind_memory(context, 0, nullptr, 0, layer.out()),
                 MOE_BAD_ARGUMENT, "no layer 0; it has 3");
}

TEST_P(Bind, TakesColumnMajorWeights) {
  ASSERT_OK(createContext());
  Floats stored = columnMajor(weight);
  moe_tensor tensor = tensorOf(stored);
  tensor.column_major = 1;
  ASSERT_OK(bind(tensor));
  expectRight(5);
}

TEST_P(Bind, TakesEitherOrderWhateverTheArtifactExpects) {
  WeightT &declared = *program(description).weights[0];
  declared.column_major = declared.turned = true;
  ASSERT_OK(createContext());
  uint64_t bytes = 0;
  ASSERT_OK(moe_weight_packed_bytes(context, 3, 0, &bytes));
  EXPECT_EQ(bytes, weight.size() * sizeof(float));
  Floats columns = columnMajor(weight);
  for (Floats *stored : {&weight, &columns}) {
    moe_tensor tensor = tensorOf(*stored);
    tensor.column_major = stored == &columns;
    ASSERT_OK(bind(tensor));
    expectRight(5);
  }
}

TEST_P(Bind, RefusesColumnMajorBlocks) {
  WeightT &declared = *program(description).weights[0];
  declared.format = "q8_0";
  declared.shape = shape = {2, 32};
  ASSERT_OK(createContext());
  moe_tensor tensor = tensorOf(weight);
  tensor.type = "q8_0";
  tensor.bytes = 2 * 34;
  tensor.column_major = 1;
  EXPECT_REFUSED(bind(tensor), MOE_BAD_WEIGHTS, "cannot be column-major");
}

TEST_P(Bind, TakesASliceOfExpertsAloneOrFromTheWhole) {
  constexpr int first = 1;
  constexpr int all = 4;
  program(description).weights[0]->slice = std::make_unique<Slice>(first, all);
  const Floats whole = pattern(all * rows * columns);
  std::copy_n(&whole[first * rows * columns], weight.size(), weight.begin());
  ASSERT_OK(createContext());

  moe_tensor slice{sizeof slice};
  ASSERT_OK(moe_artifact_tensor(artifact, layerIndex, MOE_WEIGHT, 0, &slice));
  slice.data = weight.data();
  ASSERT_OK(bind(slice));
  expectRight(3);
  slice.first_expert = 2;
  EXPECT_REFUSED(bind(slice), MOE_BAD_WEIGHTS, "starts at expert 2, not 1");

  shape[0] = all;
  ASSERT_OK(bind(tensorOf(whole)));
  expectRight(3);
  Floats stored = columnMajor(whole);
  moe_tensor tensor = tensorOf(stored);
  tensor.column_major = 1;
  ASSERT_OK(bind(tensor));
  expectRight(3);
}

TEST_P(Bind, RepacksPieceByPieceAndReportsProgress) {
  Floats stored = storeInLongRows();
  std::vector<double> fractions;
  options.progress_data = &fractions;
  options.progress = [](void *data, uint64_t done, uint64_t total) {
    static_cast<std::vector<double> *>(data)->push_back(double(done) / total);
  };
  ASSERT_OK(createContext());
  ASSERT_OK(bind(tensorOf(stored)));
  expectRight(3);
  EXPECT_EQ(fractions, (std::vector{0.0, 8.0 / width, 1.0}));
}

} // namespace
