// What the tests of the C API share.

#ifndef MOE_TEST_RUNTIME_FIXTURE_H
#define MOE_TEST_RUNTIME_FIXTURE_H

#include "moe/Runtime/Moert.h"

#include <gtest/gtest.h>

#define ASSERT_OK(call) ASSERT_EQ(call, MOE_OK) << moe_last_error()
#define EXPECT_OK(call) EXPECT_EQ(call, MOE_OK) << moe_last_error()

/// The call returns `status`, with a message that contains `text`.
#define EXPECT_REFUSED(call, status, text)                                     \
  do {                                                                         \
    EXPECT_EQ(call, status);                                                   \
    EXPECT_PRED_FORMAT2(testing::IsSubstring, text, moe_last_error());         \
  } while (false)

namespace moe::test {

using Floats = std::vector<float>;

/// A layer, and device memory that is freed when the test ends.
class LayerTest : public testing::TestWithParam<std::string> {
protected:
  ~LayerTest() override { freeMemory(); }

  template <typename T>
  T *upload(const std::vector<T> &values) {
    void *&memory = allocations.emplace_back();
    EXPECT_OK(moe_memory_allocate(context, values.size() * sizeof(T), &memory));
    overwrite(static_cast<T *>(memory), values);
    return static_cast<T *>(memory);
  }

  template <typename T>
  void overwrite(T *memory, const std::vector<T> &values) {
    EXPECT_OK(moe_memory_write(context, memory, values.data(),
                               values.size() * sizeof(T)));
  }

  template <typename T>
  std::vector<T> download(const T *memory, size_t count) {
    std::vector<T> values(count);
    EXPECT_OK(
        moe_memory_read(context, values.data(), memory, count * sizeof(T)));
    return values;
  }

  void freeMemory() {
    for (void *memory : std::exchange(allocations, {}))
      moe_memory_free(context, memory);
  }

  /// Runs a layer of one input, on the rest of `args` as it is given.
  moe_status run(uint32_t tokens, const void *x, void *y, void *ids = nullptr,
                 moe_run_args args = {}) {
    void *outputs[] = {y, ids};
    args.size = sizeof args;
    args.tokens = tokens;
    args.inputs = &x;
    args.input_count = 1;
    args.outputs = outputs;
    args.output_count = 2;
    return moe_layer_run(layer, &args);
  }

  ArtifactHandle artifact;
  ContextHandle context;
  LayerHandle layer;

private:
  std::vector<void *> allocations;
};

inline std::string nameOf(const testing::TestParamInfo<std::string> &info) {
  return info.param;
}

} // namespace moe::test

#endif // MOE_TEST_RUNTIME_FIXTURE_H
