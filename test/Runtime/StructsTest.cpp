#include "api/Structs.h"

#include <gtest/gtest.h>

using namespace moe::runtime;

namespace {

/// A struct of moert.h, once a later release has added a field.
struct Grown {
  size_t size;
  uint64_t first;
  uint64_t added;
};

} // namespace

template <>
inline constexpr size_t moe::runtime::firstSize<Grown> = offsetof(Grown, added);

TEST(Structs, HaveTheSizesOfTheFirstRelease) {
  EXPECT_EQ(firstSize<moe_artifact_info>, 40U);
  EXPECT_EQ(firstSize<moe_context_options>, 64U);
  EXPECT_EQ(firstSize<moe_pack_args>, 48U);
  EXPECT_EQ(firstSize<moe_run_args>, 72U);
  EXPECT_EQ(firstSize<moe_tensor>, 64U);
}

TEST(Structs, AreReadAndWrittenNoFurtherThanAnOlderProgramsSize) {
  Grown given{firstSize<Grown>, 1, 99};
  moe::Result<Grown> read = readStruct(&given);
  ASSERT_TRUE(read);
  EXPECT_EQ(read->first, 1U);
  EXPECT_EQ(read->added, 0U);
  ASSERT_TRUE(writeStruct(&given, Grown{sizeof(Grown), 2, 3}));
  EXPECT_EQ(given.size, firstSize<Grown>);
  EXPECT_EQ(given.first, 2U);
  EXPECT_EQ(given.added, 99U);
}

TEST(Structs, AreNoShorterThanAtFirst) {
  moe_context_options options{offsetof(moe_context_options, device)};
  EXPECT_FALSE(readStruct(&options));
  EXPECT_FALSE(writeStruct(&options, {}));
}
