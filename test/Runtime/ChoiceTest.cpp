// Artifacts with several targets, and which of them a machine takes.

#include "Toy.h"
#include "cuda/Api.h"
#include "moe/Artifact/Ptx.h"
#include "moe/Runtime/GpuTarget.h"
#include "moe/Target/Target.h"

using namespace toy;
using namespace moe::schema;
using fake::driver;

namespace {

class Choice : public ToyTest {
protected:
  /// A name that ends in ".ptx" is PTX, and another of NVIDIA's a cubin.
  void hold(const std::vector<std::string> &names) {
    description.executables.clear();
    for (const std::string &name : names) {
      ArtifactT single = describe(name.substr(0, name.find('.')));
      if (name.starts_with("sm_") && !name.ends_with(".ptx"))
        executable(single).code_kind = CodeKind::Cubin;
      description.executables.push_back(std::move(single.executables[0]));
    }
  }

  static void insertNvidiaCard(int capability) {
    driver().nvidiaCount = 1;
    driver().capability = capability;
  }

  static std::string targetOf(const moe_artifact *handle) {
    moe_artifact_info info{sizeof info};
    EXPECT_OK(moe_artifact_describe(handle, &info));
    return info.target;
  }

  /// The target that runs, or why none does.
  std::string choose() {
    if (start() != MOE_OK)
      return moe_last_error();
    expectRight(2);
    freeMemory();
    moe::ArtifactHandle part;
    EXPECT_OK(moe_context_artifact(context, part.out()));
    return targetOf(part);
  }

  static std::string deviceTarget(moe_device kind) {
    const char *name = nullptr;
    return moe_device_target(kind, 0, &name) ? moe_last_error() : name;
  }

  std::string whyMalformed() {
    auto file = moe::sealArtifact(description);
    return file ? "" : file.error().message;
  }
};
INSTANTIATE_TEST_SUITE_P(Toy, Choice, testing::Values("cpu"),
                         moe::test::nameOf);

#define EXPECT_HAS(text, part)                                                 \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

TEST_P(Choice, PrefersAnExactMatchThenACubinThenPtx) {
  hold({"cpu", "sm_75.ptx", "sm_80", "sm_86", "sm_89.ptx", "sm_90", "sm_90a",
        "sm_100"});
  for (auto [card, target] : {std::pair{70, "cpu"},
                              {75, "sm_75"},
                              {80, "sm_80"},
                              {86, "sm_86"},
                              {87, "sm_86"},
                              {89, "sm_89"},
                              {90, "sm_90a"},
                              {103, "sm_100"},
                              {120, "sm_89"}}) {
    insertNvidiaCard(card);
    EXPECT_EQ(choose(), target) << card;
  }
  hold({"sm_89.ptx", "sm_86.ptx", "sm_80"});
  insertNvidiaCard(87);
  EXPECT_EQ(choose(), "sm_80");
}

TEST_P(Choice, SaysWhichTargetTheCardNeeds) {
  hold({"sm_80", "sm_90a.ptx", "gfx1100"});
  insertNvidiaCard(121);
  EXPECT_EQ(choose(), "the artifact is for sm_80,sm_90a,gfx1100 and the GPU is "
                      "sm_121; compile with --target sm_120");
  insertNvidiaCard(61);
  EXPECT_HAS(choose(),
             "sm_61, which is not supported; compile with --target cpu");
  driver().nvidiaCount = 0;
  EXPECT_HAS(choose(), "and there is no GPU: ");
  options.device = MOE_CPU;
  EXPECT_HAS(choose(), "and not for the CPU");
}

TEST_P(Choice, TakesTheNextBestIfTheBestDoesNotLoad) {
  hold({"sm_86", "sm_80.ptx", "cpu"});
  insertNvidiaCard(89);
  description.executables[0]->code = {'/', '?'};
  EXPECT_EQ(choose(), "sm_80");
  description.executables[1]->code = {'/', '?'};
  EXPECT_HAS(choose(),
             "sm_86 and the GPU is sm_89; compile with --target sm_89");
}

TEST_P(Choice, TakesOnlyTheKindOfDeviceAskedFor) {
  hold({"cpu", "sm_86"});
  insertNvidiaCard(86);
  options.device = MOE_CPU;
  EXPECT_EQ(choose(), "cpu");
  options.device = MOE_CUDA;
  EXPECT_EQ(choose(), "sm_86");
  insertNvidiaCard(75);
  EXPECT_HAS(choose(), "compile with --target sm_75");
  options.device = MOE_VULKAN + 1;
  EXPECT_REFUSED(createContext(), MOE_BAD_ARGUMENT, "the kind of device is 5");
}

TEST_P(Choice, TakesThePtxBesideACubinThatDoesNotLoad) {
  hold({"sm_86"});
  insertNvidiaCard(86);
  ExecutableT &code = executable(description);
  ASSERT_TRUE(moe::keepPtx(code, "/?"));
  EXPECT_EQ(choose(), "sm_86");

  ASSERT_TRUE(moe::keepPtx(code, MOE_TOY_KERNELS));
  // The first is no module, and the second one without the kernels.
  for (std::string cubin : {"/?", "libm.so.6"}) {
    code.code.assign(cubin.begin(), cubin.end());
    EXPECT_EQ(choose(), "sm_86");
    EXPECT_EQ(driver().modules, 1);
  }
  for (uint32_t wrong : {0U, code.ptx_bytes + 1, UINT32_MAX}) {
    code.ptx_bytes = wrong;
    EXPECT_HAS(choose(), "PTX is damaged");
  }
  code.code_kind = CodeKind::Ptx;
  EXPECT_HAS(whyMalformed(), "PTX beside code that is no cubin");
}

TEST_P(Choice, GivesPtxToACardOfAnotherGeneration) {
  for (auto [card, target] : {std::pair{110, "sm_100"}, {130, "sm_120"}}) {
    insertNvidiaCard(card);
    EXPECT_EQ(deviceTarget(MOE_CUDA), target);
    hold({target});
    EXPECT_HAS(choose(), "compile with --target");
    ASSERT_TRUE(moe::keepPtx(executable(description), MOE_TOY_KERNELS));
    executable(description).code = {'/', '?'};
    EXPECT_EQ(choose(), target);
  }
}

TEST_P(Choice, SaysWhenTheNvidiaDriverIsTooOld) {
  hold({"sm_86"});
  insertNvidiaCard(86);
  driver().loadError = moe::cuda::invalidImageError;
  EXPECT_HAS(choose(), "may be older than the ptxas that made this code");
  ASSERT_TRUE(moe::keepPtx(executable(description), MOE_TOY_KERNELS));
  driver().loadError = moe::cuda::unsupportedPtxVersionError;
  EXPECT_HAS(choose(), "the NVIDIA driver is too old for this code");
}

TEST_P(Choice, RefusesAHipThatCannotLoadTheCode) {
  MOE_NEEDS_FAKE_HIP();
  hold({"gfx1030"});
  driver().amd = {.count = 1, .architecture = "gfx1030", .version = 50'221'153};
  EXPECT_HAS(choose(), "HIP 5.2 cannot load code objects of version 5; install "
                       "ROCm 5.3 or later");
  EXPECT_EQ(deviceTarget(MOE_ANY_DEVICE), "cpu");
  driver().amd.version = 50'300'000;
  EXPECT_EQ(choose(), "gfx1030");
}

TEST_P(Choice, TakesAnAmdCardAfterAnNvidiaOne) {
  MOE_NEEDS_FAKE_HIP();
  hold({"cpu", "gfx90a", "gfx1100", "sm_86"});
  driver().amd = {.count = 1, .architecture = "gfx90a:sramecc+:xnack-"};
  EXPECT_EQ(choose(), "gfx90a");
  EXPECT_EQ(deviceTarget(MOE_ANY_DEVICE), "gfx90a");
  insertNvidiaCard(86);
  EXPECT_EQ(choose(), "sm_86");
  options.device = MOE_HIP;
  EXPECT_EQ(choose(), "gfx90a");
  driver().amd.architecture = "gfx1201";
  EXPECT_HAS(choose(), "the GPU is gfx1201; compile with --target gfx1201");
  driver().amd.architecture = "gfx110";
  EXPECT_HAS(choose(), "gfx110, which is not supported");
}

TEST_P(Choice, TakesTheRichestCpuVariantThatRuns) {
#ifdef __x86_64__
  const std::string baseline = "sse2";
#else
  const std::string baseline = "neon";
#endif
  hold({"cpu-poor", "cpu-future", "cpu-rich"});
  description.executables[1]->features = {baseline, "amx-from-the-future"};
  description.executables[2]->features = {baseline};
  EXPECT_EQ(choose(), "cpu-rich");
}

TEST_P(Choice, NamesTheTargetToCompileFor) {
  EXPECT_EQ(deviceTarget(MOE_ANY_DEVICE), "cpu");
  EXPECT_HAS(deviceTarget(MOE_CUDA), "there is no GPU 0");
  insertNvidiaCard(87);
  EXPECT_EQ(deviceTarget(MOE_ANY_DEVICE), "sm_86");
  EXPECT_EQ(deviceTarget(MOE_CPU), "cpu");
  insertNvidiaCard(61);
  EXPECT_HAS(deviceTarget(MOE_CUDA), "(sm_61) is not supported");
  for (const moe::Target &target : moe::allTargets())
    if (target.isGPU())
      EXPECT_EQ(*moe::findTargetForGpu(target.name), &target);
}

TEST_P(Choice, AnswersForAllTargetsUntilOneIsChosen) {
  hold({"cpu", "sm_86"});
  description.executables[1]->programs[0]->workspace =
      std::make_unique<Affine>(4096, 16 + rowBytes);
  ASSERT_OK(createContext());
  moe::ArtifactHandle part;
  ASSERT_OK(moe_context_artifact(context, part.out()));
  EXPECT_EQ(targetOf(artifact), "cpu,sm_86");
  uint64_t forAll = 0;
  uint64_t forOne = 0;
  ASSERT_OK(moe_artifact_workspace_bytes(artifact, 0, &forAll));
  ASSERT_OK(moe_artifact_workspace_bytes(part, 0, &forOne));
  EXPECT_EQ(forAll, 4096U);
  EXPECT_EQ(forOne, 256U);
}

TEST_P(Choice, RefusesExecutablesThatDisagree) {
  auto after = [&](auto change) {
    hold({"cpu", "sm_86"});
    change(*description.executables[1],
           *description.executables[1]->programs[0]);
    return whyMalformed();
  };
  EXPECT_HAS(after([](auto &e, auto &) { e.layers[0]->index = 4; }),
             "executable 1: its layers are not those of executable 0");
  EXPECT_HAS(after([](auto &e, auto &) { e.layers[0]->tensors = {"v"}; }),
             "differ in weight v f32 [2, 6, 4]");
  EXPECT_HAS(after([](auto &, auto &p) { p.weights[0]->format = "f16"; }),
             "differ in weight w f16");
  EXPECT_HAS(after([](auto &, auto &p) {
               p.weights[0]->slice = std::make_unique<Slice>(1, 4);
             }),
             "differ in weight w");
  EXPECT_HAS(after([](auto &, auto &p) { p.inputs[0]->shape[1] = 8; }),
             "differ in input 0, x");
  EXPECT_HAS(
      after([](auto &, auto &p) { std::swap(p.outputs[0], p.outputs[1]); }),
      "differ in output 0");
  EXPECT_EQ(after([](auto &e, auto &p) {
              p.weights.push_back(std::make_unique<WeightT>(*p.weights[0]));
              e.layers[0]->tensors.push_back("w");
            }),
            "");
}

} // namespace
