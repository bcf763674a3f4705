#include "Toy.h"

#include <fstream>
#include <numeric>

using namespace moe::schema;

template <typename T>
static T &append(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

static void addPort(std::vector<std::unique_ptr<PortT>> &ports,
                    const char *name, ElementType type, int64_t columns) {
  PortT &port = append(ports);
  port.name = name;
  port.type = type;
  port.shape = {-1, columns};
}

static void addVariant(ProgramT &program, uint32_t minTokens,
                       uint32_t maxTokens, const Affine &offset) {
  VariantT &variant = append(program.variants);
  variant.min_tokens = minTokens;
  variant.max_tokens = maxTokens;
  RegionT &region = append(variant.regions);
  region.name = "products";
  region.offset = std::make_unique<Affine>(offset);
  region.size = std::make_unique<Affine>(0, toy::rowBytes);
  region.last_launch = 2;

  auto launch = [&](uint32_t kernel, std::vector<Operand> operands) {
    LaunchT &added = append(variant.launches);
    added.kernel = kernel;
    added.grid = std::make_unique<Grid>(1, 2, 1, 0);
    added.operands = std::move(operands);
  };
  Operand x(Space::Input, Access::Read, 0);
  launch(
      toy::Project,
      {x, {Space::Weight, Access::Read, 0}, {Space::Region, Access::Write, 0}});
  launch(toy::Mark, {x, {Space::Output, Access::Write, 1}});
  launch(toy::Finish, {{Space::Region, Access::Read, 0},
                       {Space::Output, Access::Read, 1},
                       {Space::Output, Access::Write, 0}});
}

static void addCode(ExecutableT &executable) {
  const std::string path = MOE_TOY_KERNELS;
  if (executable.target.starts_with("cpu")) {
    std::ifstream file(path, std::ios::binary);
    executable.code.assign(std::istreambuf_iterator<char>(file), {});
  } else {
    executable.code_kind = executable.target.starts_with("gfx")
                               ? CodeKind::CodeObject
                               : CodeKind::Ptx;
    executable.code.assign(path.begin(), path.end());
  }
  for (auto [name, operands] : {std::pair{"project", 3},
                                {"mark", 2},
                                {"finish", 3},
                                {"shorten", 2},
                                {"lengthen", 2}}) {
    KernelT &kernel = append(executable.kernels);
    kernel.name = name;
    kernel.threads = kernel.operand_count = operands;
  }
}

ArtifactT toy::describe(const std::string &target) {
  ArtifactT artifact;
  artifact.producer = "toy";
  artifact.max_tokens = maxTokens;
  ExecutableT &executable = append(artifact.executables);
  executable.target = target;
  addCode(executable);

  ProgramT &program = append(executable.programs);
  addPort(program.inputs, "x", ElementType::F32, columns);
  addPort(program.outputs, "y", ElementType::F32, width);
  addPort(program.outputs, "ids", ElementType::I32, 1);
  WeightT &weight = append(program.weights);
  weight.format = "f32";
  weight.shape = {experts, rows, columns};
  addVariant(program, 1, 4, {256, 0});
  addVariant(program, 5, chunkTokens, {256, 16});
  program.chunk_tokens = chunkTokens;
  program.workspace = std::make_unique<Affine>(256, 16 + rowBytes);

  LayerT &layer = append(executable.layers);
  layer.index = layerIndex;
  layer.tensors = {"w"};
  return artifact;
}

CacheT &toy::addCache(ProgramT &program) {
  program.cache = std::make_unique<CacheT>();
  program.cache->experts = 4;
  program.cache->uses = std::make_unique<Affine>(0, 2);
  program.cache->slot_bytes = 256;
  program.cache->history_bytes = 64;
  return *program.cache;
}

toy::Floats toy::pattern(size_t count, int seed) {
  Floats values(count);
  for (size_t i = 0; i < count; ++i)
    values[i] = int((i * i + 7 * i + seed) % 101) - 50;
  return values;
}

toy::Floats toy::expected(const Floats &weight, const Floats &x) {
  Floats y;
  for (size_t token = 0; token < x.size(); token += columns)
    for (int row = 0; row < width; ++row)
      y.push_back(std::inner_product(&x[token], &x[token] + columns,
                                     &weight[row * columns], x[token]));
  return y;
}

toy::Floats toy::columnMajor(const Floats &values) {
  Floats result;
  for (size_t matrix = 0; matrix < values.size(); matrix += rows * columns)
    for (int column = 0; column < columns; ++column)
      for (int row = 0; row < rows; ++row)
        result.push_back(values[matrix + row * columns + column]);
  return result;
}

void toy::ToyTest::SetUp() {
  fake::driver() = {};
  fake::driver().nvidiaCount = GetParam().starts_with("sm_");
  if (GetParam().starts_with("gfx")) {
    MOE_NEEDS_FAKE_HIP();
    // The thread's current device is another, which the runtime must restore.
    fake::driver().amd.count = 2;
    options.gpu = 1;
  }
}

void toy::ToyTest::TearDown() {
  freeMemory();
  layer.out();
  context.out();
  EXPECT_EQ(fake::driver().bytesInUse, 0U);
  EXPECT_EQ(fake::driver().modules, 0);
  EXPECT_EQ(fake::driver().contextReferences, 0);
  EXPECT_EQ(fake::driver().contextDepth, 0);
  EXPECT_EQ(fake::driver().amd.current, 0);
  EXPECT_EQ(fake::driver().amd.lastError, 0);
}

moe_status toy::ToyTest::open() {
  auto file = moe::sealArtifact(description);
  if (!file) {
    ADD_FAILURE() << file.error().message;
    return MOE_BAD_ARTIFACT;
  }
  return moe_artifact_open_memory(file->data(), file->size(), artifact.out());
}

moe_status toy::ToyTest::createContext() {
  moe_status status = open();
  return status ? status
                : moe_context_create(artifact, &options, context.out());
}

moe_status toy::ToyTest::bind(const moe_tensor &tensor) {
  const moe_tensor *tensors[] = {&tensor};
  return moe_layer_bind_memory(context, layerIndex, tensors, 1, layer.out());
}

moe_status toy::ToyTest::start() {
  moe_status status = createContext();
  return status ? status : bind(tensorOf(weight));
}

moe_tensor toy::ToyTest::tensorOf(const Floats &values) const {
  return {.size = sizeof(moe_tensor),
          .name = "w",
          .type = "f32",
          .shape = shape.data(),
          .rank = shape.size(),
          .bytes = values.size() * sizeof(float),
          .data = values.data()};
}

void toy::ToyTest::expectRight(uint32_t tokens, const moe_run_args &args) {
  Floats x = pattern(tokens * columns, tokens);
  float *y = upload(Floats(tokens * width));
  int32_t *ids = upload(std::vector<int32_t>(tokens));
  ASSERT_OK(run(tokens, upload(x), y, ids, args));
  EXPECT_EQ(download(y, tokens * width), expected(weight, x)) << tokens;
  EXPECT_EQ(download(ids, tokens).back(), x[(tokens - 1) * columns]);
}

toy::Floats toy::ToyTest::storeInLongRows() {
  WeightT &declared = *program(description).weights[0];
  declared.shape = shape = {experts, rows, longRow};
  declared.packing = std::make_unique<PackingT>();
  declared.packing->kernel = Shorten;
  declared.packing->grid = std::make_unique<Grid>(1, 1, 1, 0);
  declared.packing->slabs = width;
  declared.packing->packed_slab_bytes = columns * sizeof(float);
  Floats stored(width * longRow);
  for (int row = 0; row < width; ++row)
    std::copy_n(&weight[row * columns], columns, &stored[row * longRow]);
  return stored;
}
