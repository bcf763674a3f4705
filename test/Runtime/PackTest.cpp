// Weights in memory that the caller owns.

#include "Toy.h"

using namespace toy;

namespace {

class Pack : public ToyTest {
protected:
  moe_status pack(const moe_tensor &source, bool isOnDevice, void *packed,
                  uint64_t bytes) {
    moe_pack_args args{.size = sizeof args,
                       .layer = layerIndex,
                       .source_on_device = isOnDevice,
                       .source = &source,
                       .packed = packed,
                       .packed_bytes = bytes};
    return moe_weight_pack(context, &args);
  }

  moe_status bindPacked(const void *address) {
    return moe_layer_bind_packed(context, layerIndex, &address, 1, layer.out());
  }

  moe_tensor onDevice(const Floats &values) {
    moe_tensor tensor = tensorOf(values);
    tensor.data = upload(values);
    return tensor;
  }

  uint64_t packedBytes() {
    uint64_t bytes = 1;
    EXPECT_OK(moe_weight_packed_bytes(context, layerIndex, 0, &bytes));
    return bytes;
  }

  static constexpr uint64_t weightBytes = width * columns * sizeof(float);
};
INSTANTIATE_TEST_SUITE_P(Toy, Pack, testing::Values("cpu", "sm_90a", "gfx1100"),
                         moe::test::nameOf);

TEST_P(Pack, ReadsAWeightThatNeedsNoPackingWhereItIs) {
  ASSERT_OK(createContext());
  EXPECT_EQ(packedBytes(), 0U);
  float *memory = upload(Floats(weight.size()));
  ASSERT_OK(bindPacked(memory));
  ASSERT_OK(pack(tensorOf(weight), false, memory, weightBytes));
  expectRight(3);
}

TEST_P(Pack, PacksFromTheHostAndFromTheDevice) {
  Floats stored = storeInLongRows();
  ASSERT_OK(createContext());
  ASSERT_EQ(packedBytes(), weightBytes);
  for (bool isOnDevice : {false, true}) {
    moe_tensor source = isOnDevice ? onDevice(stored) : tensorOf(stored);
    float *packed = upload(Floats(weight.size()));
    size_t before = fake::driver().bytesInUse;
    ASSERT_OK(pack(source, isOnDevice, packed, weightBytes));
    ASSERT_OK(bindPacked(packed));
    EXPECT_EQ(fake::driver().bytesInUse, before);
    expectRight(3);
  }
}

TEST_P(Pack, ShrinksAWeightInPlace) {
  Floats stored = storeInLongRows();
  ASSERT_OK(createContext());
  moe_tensor source = onDevice(stored);
  ASSERT_OK(pack(source, true, const_cast<void *>(source.data), source.bytes));
  ASSERT_OK(bindPacked(source.data));
  expectRight(3);
}

TEST_P(Pack, GrowsAWeightInPlace) {
  Floats stored = storeInLongRows();
  auto &packing = *program(description).weights[0]->packing;
  packing.kernel = Lengthen;
  packing.packed_slab_bytes = longerRow * sizeof(float);
  ASSERT_OK(createContext());
  moe_tensor source = tensorOf(stored);
  stored.resize(width * longerRow);
  float *memory = upload(stored);
  source.data = memory;
  ASSERT_OK(pack(source, true, memory, packedBytes()));
  for (int row = 0; row < width; ++row)
    EXPECT_EQ(download(memory + row * longerRow, columns),
              Floats(&weight[row * columns], &weight[row * columns] + columns));
}

TEST_P(Pack, TransposesInPlace) {
  ASSERT_OK(createContext());
  moe_tensor source = onDevice(columnMajor(weight));
  source.column_major = 1;
  ASSERT_OK(pack(source, true, const_cast<void *>(source.data), weightBytes));
  ASSERT_OK(bindPacked(source.data));
  expectRight(3);
}

TEST_P(Pack, RefusesBadMemory) {
  Floats stored = storeInLongRows();
  ASSERT_OK(createContext());
  moe_tensor source = onDevice(stored);
  float *packed = upload(Floats(2 * weight.size()));
  auto *inside = static_cast<char *>(const_cast<void *>(source.data)) + 64;
  EXPECT_REFUSED(pack(source, true, packed, weightBytes - 1), MOE_BAD_ARGUMENT,
                 "takes 192 bytes, and there is room for 191");
  EXPECT_REFUSED(pack(source, true, packed + 4, weightBytes), MOE_BAD_ARGUMENT,
                 "not aligned to 32");
  EXPECT_REFUSED(pack(source, true, inside, weightBytes), MOE_BAD_ARGUMENT,
                 "overlaps its source");
  source.type = "f16";
  EXPECT_REFUSED(pack(source, true, packed, weightBytes), MOE_BAD_WEIGHTS,
                 "but the artifact expects f32");
  EXPECT_EQ(download(packed, weight.size()), Floats(weight.size()));

  EXPECT_REFUSED(bindPacked(nullptr), MOE_BAD_ARGUMENT, "weight w is null");
  EXPECT_REFUSED(bindPacked(packed + 4), MOE_BAD_ARGUMENT, "not aligned to 32");
  EXPECT_REFUSED(
      moe_layer_bind_packed(context, layerIndex, nullptr, 0, layer.out()),
      MOE_BAD_ARGUMENT, "has 1 weights, not 0");
  uint64_t bytes = 0;
  EXPECT_REFUSED(moe_weight_packed_bytes(context, layerIndex, 1, &bytes),
                 MOE_BAD_ARGUMENT, "none at position 1");
}

} // namespace
