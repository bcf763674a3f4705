#include "Toy.h"

#include <cstring>
#include <random>
#include <zlib.h>

using namespace moe;
using namespace moe::schema;
using toy::addCache;
using toy::executable;
using toy::program;

namespace {

constexpr size_t versionAt = 8;
constexpr size_t checksumAt = 12;
constexpr size_t payloadAt = 24;

/// The GPU's toy, since it has almost no code.
std::vector<uint8_t> toyFile() {
  return *sealArtifact(toy::describe("sm_90a"));
}

moe_status openFile(const std::vector<uint8_t> &file, size_t bytes) {
  ArtifactHandle artifact;
  return moe_artifact_open_memory(file.data(), bytes, artifact.out());
}

TEST(Artifact, DescribesItselfWithoutADevice) {
  std::vector<uint8_t> file = *sealArtifact(toy::describe("gfx-unknown"));
  ArtifactHandle artifact;
  ASSERT_OK(moe_artifact_open_memory(file.data(), file.size(), artifact.out()));
  moe_artifact_info info{sizeof info};
  ASSERT_OK(moe_artifact_describe(artifact, &info));
  EXPECT_STREQ(info.target, "gfx-unknown");
  EXPECT_STREQ(info.architecture, "");
  EXPECT_EQ(info.max_tokens, toy::maxTokens);
  ASSERT_EQ(info.layer_count, 1U);
  EXPECT_EQ(info.layers[0], toy::layerIndex);

  moe_tensor ids{sizeof ids};
  ASSERT_OK(
      moe_artifact_tensor(artifact, toy::layerIndex, MOE_OUTPUT, 1, &ids));
  EXPECT_STREQ(ids.name, "ids");
  EXPECT_STREQ(ids.type, "i32");
  EXPECT_EQ(tensorBytes(ids, 5), 20U);
  EXPECT_REFUSED(
      moe_artifact_tensor(artifact, toy::layerIndex, MOE_OUTPUT, 2, &ids),
      MOE_BAD_ARGUMENT, "past the last");

  uint64_t bytes = 0;
  ASSERT_OK(moe_artifact_workspace_bytes(artifact, toy::maxTokens, &bytes));
  EXPECT_EQ(bytes, 256 + toy::chunkTokens * (16 + toy::rowBytes));
}

TEST(Artifact, RefusesEveryTruncationAndEveryChangedByte) {
  std::vector<uint8_t> file = toyFile();
  ASSERT_OK(openFile(file, file.size()));
  for (size_t at = 0; at < file.size(); ++at) {
    EXPECT_REFUSED(openFile(file, at), MOE_BAD_ARTIFACT,
                   at < versionAt ? "not a moec artifact" : "truncated");
    file[at] ^= 0x10;
    EXPECT_EQ(openFile(file, file.size()), MOE_BAD_ARTIFACT) << at;
    file[at] ^= 0x10;
  }
}

TEST(Artifact, NamesALaterVersion) {
  std::vector<uint8_t> file = toyFile();
  file[versionAt] = 3;
  EXPECT_REFUSED(openFile(file, file.size()), MOE_BAD_ARTIFACT,
                 "format version 3 and this runtime reads versions 1 to 2");
}

TEST(Artifact, NamesAMissingFile) {
  ArtifactHandle artifact;
  EXPECT_REFUSED(moe_artifact_open("absent.moe", artifact.out()),
                 MOE_BAD_ARTIFACT, "absent.moe");
}

TEST(Artifact, KeepsRegionsInsideTheWorkspaceWhateverItsPayload) {
  std::mt19937 random(toy::maxTokens);
  const std::vector<uint8_t> intact = toyFile();
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<uint8_t> file = intact;
    file[payloadAt + random() % (file.size() - payloadAt)] = random();
    uint32_t checksum = crc32(0, &file[payloadAt], file.size() - payloadAt);
    std::memcpy(&file[checksumAt], &checksum, sizeof checksum);
    Result<moe::Artifact> artifact = moe::Artifact::open(file);
    if (!artifact) {
      ++refused;
      continue;
    }
    const Program &opened =
        *(*artifact)->executables()->Get(0)->programs()->Get(0);
    for (uint32_t tokens = 1; tokens <= opened.chunk_tokens(); ++tokens)
      for (const Region *region : *variantFor(opened, tokens).regions())
        ASSERT_LE(evaluate(*region->offset(), tokens) +
                      evaluate(*region->size(), tokens),
                  workspaceBytes(opened, tokens));
  }
  EXPECT_GT(refused, 1000);
}

TEST(Artifact, RefusesAMisalignedShape) {
  std::vector<uint8_t> file = *sealArtifact(toy::describe("sm_90a"));
  const Executable *executable =
      GetArtifact(&file[payloadAt])->executables()->Get(0);
  const auto *weight = reinterpret_cast<const flatbuffers::Table *>(
      executable->programs()->Get(0)->weights()->Get(0));
  // The first extent, which is small, becomes the vector's length.
  uint8_t *offset = &file[weight->GetAddressOf(Weight::VT_SHAPE) - file.data()];
  flatbuffers::WriteScalar(offset,
                           flatbuffers::ReadScalar<uint32_t>(offset) + 4);
  uint32_t checksum = crc32(0, &file[payloadAt], file.size() - payloadAt);
  std::memcpy(&file[checksumAt], &checksum, sizeof checksum);
  Result<moe::Artifact> artifact = moe::Artifact::open(file);
  ASSERT_FALSE(artifact);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "misaligned",
                      artifact.error().message);
}

/// `corrupt` changes the toy's artifact, its program and its last variant.
template <typename Corrupt>
void expectMalformed(const char *text, Corrupt corrupt) {
  ArtifactT artifact = toy::describe("sm_90a");
  corrupt(artifact, program(artifact), *program(artifact).variants.back());
  auto file = sealArtifact(artifact);
  ASSERT_FALSE(file) << text;
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, file.error().message);
}

#define EXPECT_MALFORMED(text, ...)                                            \
  expectMalformed(text,                                                        \
                  [](ArtifactT &a, ProgramT &p, VariantT &v) { __VA_ARGS__; })

TEST(Artifact, RefusesIndicesOutOfRange) {
  EXPECT_MALFORMED("program 1 of 1", executable(a).layers[0]->program = 1);
  EXPECT_MALFORMED("0 tensors for 1", executable(a).layers[0]->tensors.clear());
  EXPECT_MALFORMED("variant 1: launch 0: it names kernel 9",
                   v.launches[0]->kernel = 9);
  EXPECT_MALFORMED("passes 2 operands", v.launches[0]->operands.pop_back());
  EXPECT_MALFORMED("output 1 of 1", p.outputs.pop_back());
  EXPECT_MALFORMED("region 0 of 0", v.regions.clear());
  EXPECT_MALFORMED("launch 3 of 3", v.regions[0]->last_launch = 3);
  EXPECT_MALFORMED("no slice of 4",
                   p.weights[0]->slice = std::make_unique<Slice>(3, 4));
}

TEST(Artifact, RefusesUnsafePlans) {
  EXPECT_MALFORMED("not live", v.regions[0]->last_launch = 1);
  EXPECT_MALFORMED("past the workspace at 5",
                   *v.regions[0]->size = {1, toy::rowBytes});
  EXPECT_MALFORMED("past the workspace at 16", *v.regions[0]->offset = {0, 48});
  EXPECT_MALFORMED("not aligned", *v.regions[0]->offset = {8, 0});
  EXPECT_MALFORMED("writes an input", v.launches[0]->operands[0] = {
                                          Space::Input, Access::Write, 0});
  EXPECT_MALFORMED("where 5 to 16 are left", v.min_tokens = 6);
  EXPECT_MALFORMED("no variant serves 16", v.max_tokens = 15);
  EXPECT_MALFORMED("chunks have 0", p.chunk_tokens = 0);
  EXPECT_MALFORMED("divisor is zero", *v.launches[0]->grid = {1, 0, 1, 0});
}

TEST(Artifact, RefusesSizesThatOverflow) {
  EXPECT_MALFORMED("past the workspace",
                   *v.regions[0]->size = {0, uint64_t(1) << 63});
  EXPECT_MALFORMED("workspace is too large",
                   *p.workspace = {0, uint64_t(1) << 60});
  EXPECT_MALFORMED("grid is too large",
                   *v.launches[0]->grid = {1 << 28, 1, 1, 0});
  EXPECT_MALFORMED("shape is too large",
                   p.weights[0]->shape = {1LL << 32, 1LL << 32});
  EXPECT_MALFORMED("dimension 1 is -1", p.inputs[0]->shape = {4, -1});
  EXPECT_MALFORMED("token limit", a.max_tokens = 1U << 31);
}

TensorMapT &addTensorMap(ArtifactT &artifact) {
  auto &maps = executable(artifact).kernels[0]->tensor_maps;
  maps.push_back(std::make_unique<TensorMapT>());
  maps.back()->dimensions.resize(2);
  return *maps.back();
}

TEST(Artifact, RefusesBrokenTensorMaps) {
  EXPECT_MALFORMED("operand 9", addTensorMap(a).operand = 9);
  EXPECT_MALFORMED("6 dimensions", addTensorMap(a).dimensions.resize(6));
  EXPECT_MALFORMED("more tensor maps", a = toy::describe("gfx1100"),
                   addTensorMap(a));
  EXPECT_MALFORMED("more tensor maps",
                   for (int i = 0; i < 5; ++i) addTensorMap(a));
}

TEST(Artifact, RefusesABrokenCache) {
  EXPECT_MALFORMED("there is no cache", v.launches[0]->operands[0] = {
                                            Space::Slots, Access::Read, 0});
  EXPECT_MALFORMED("uses are out of range", *addCache(p).uses = {0, 0});
  EXPECT_MALFORMED("uses are out of range", addCache(p).experts = 0);
  EXPECT_MALFORMED("sizes are out of range", addCache(p).slot_bytes = 8);
  EXPECT_MALFORMED("sizes are out of range",
                   addCache(p).slot_bytes = 1LL << 47);
  EXPECT_MALFORMED("sizes are out of range", addCache(p).history_bytes = 4);
  EXPECT_MALFORMED("no offloaded weight", addCache(p));
  EXPECT_MALFORMED("is packed or holds no experts",
                   p.weights[0]->offloaded = true, p.weights[0]->shape = {32});
}

TEST(Artifact, RefusesWhatItDoesNotKnow) {
  EXPECT_MALFORMED("format 'q9' is unknown", p.weights[0]->format = "q9");
  EXPECT_MALFORMED("whole q4_k blocks", p.weights[0]->format = "q4_k");
  EXPECT_MALFORMED("type is unknown", p.inputs[0]->type = ElementType(200));
  EXPECT_MALFORMED("suit target 'cpu'", executable(a).target = "cpu");
  EXPECT_MALFORMED("does not fit the schema", p.workspace.reset());
}

} // namespace
