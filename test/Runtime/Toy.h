// An artifact of the toy kernels: ids = x[0], and y = weight * x + ids.

#ifndef MOE_TEST_RUNTIME_TOY_H
#define MOE_TEST_RUNTIME_TOY_H

#include "FakeCuda.h"
#include "Fixture.h"
#include "ToyShape.h"
#include "moe/Artifact/Artifact.h"

#ifdef MOE_HAS_FAKE_HIP
#define MOE_NEEDS_FAKE_HIP()
#else
#define MOE_NEEDS_FAKE_HIP() GTEST_SKIP() << "HIP's headers are not installed"
#endif

namespace toy {

using moe::test::Floats;

constexpr uint32_t layerIndex = 3;
constexpr uint32_t maxTokens = 100;
constexpr uint32_t chunkTokens = 16;
constexpr uint64_t rowBytes = width * sizeof(float);
enum KernelIndex : uint8_t { Project, Mark, Finish, Shorten, Lengthen };

/// A GPU's target is for the fake drivers.
moe::schema::ArtifactT describe(const std::string &target);

inline moe::schema::ExecutableT &executable(moe::schema::ArtifactT &artifact) {
  return *artifact.executables[0];
}
inline moe::schema::ProgramT &program(moe::schema::ArtifactT &artifact) {
  return *executable(artifact).programs[0];
}

/// Of four experts, which no kernel uses.
moe::schema::CacheT &addCache(moe::schema::ProgramT &program);

/// Small whole numbers, so that every sum is exact.
Floats pattern(size_t count, int seed = 0);
/// [experts, rows, columns] as [experts, columns, rows].
Floats columnMajor(const Floats &values);
Floats expected(const Floats &weight, const Floats &x);

/// A test changes `description` and `options` as it needs, then calls `start`.
class ToyTest : public moe::test::LayerTest {
protected:
  /// The fake machine has the one kind of GPU that the parameter names.
  void SetUp() override;
  /// Checks that the drivers are left as they were found.
  void TearDown() override;

  moe_status open();
  moe_status createContext();
  moe_status bind(const moe_tensor &tensor);
  moe_status start();
  moe_tensor tensorOf(const Floats &values) const;

  /// Makes the weight one that is repacked, and returns its stored form.
  Floats storeInLongRows();

  /// Runs on new input, and compares with `weight` times it.
  void expectRight(uint32_t tokens, const moe_run_args &args = {});

  moe::schema::ArtifactT description = describe(GetParam());
  moe_context_options options{sizeof options};
  Floats weight = pattern(width * columns, 1);
  std::vector<int64_t> shape = {experts, rows, columns};
};

} // namespace toy

#endif // MOE_TEST_RUNTIME_TOY_H
