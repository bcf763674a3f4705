// Each of the executor's checks fails on a wrong kernel, and not on its repair.

#include "Fixture.h"

#include <set>

using namespace moe::executor;

namespace {

class Faults : public KernelTest,
               public testing::WithParamInterface<const char *> {
  void SetUp() override { gpu = GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(Executor, Faults, testing::Values("sm_80", "gfx906"),
                         [](const auto &test) { return test.param; });

const std::string writeCell = "store i32 %t, ptr addrspace(3) %cell\n";
const std::string readOtherWave = R"(
  %other = xor i32 %t, 64
  %there = getelementptr i32, ptr addrspace(3) @shared, i32 %other
  %result = load i32, ptr addrspace(3) %there
)";

TEST_P(Faults, AStoreOutOfBounds) {
  auto storeAt = [](const std::string &offset) {
    return "%p = getelementptr i8, ptr %out, i64 " + offset +
           "\nstore i32 1, ptr %p, align 1";
  };
  EXPECT_EQ(run(storeAt("508")), "");
  expectFault(storeAt("509"), "out of bounds: a write of 4 bytes at byte 509 "
                              "of an allocation of 512\n  store i32 1, ptr %p");
  expectFault(storeAt("-1"), "at byte -1 of an allocation of 512");
  expectFault("store i32 1, ptr null", "far from any allocation");
}

TEST_P(Faults, OtherAccessesOutOfBounds) {
  expectFault("%v = load <8 x i32>, ptr %in, align 4", "a read of 32 bytes");
  expectFault("%v = atomicrmw add ptr null, i32 1 monotonic", "out of bounds");
  expectFault("call void @llvm.memset(ptr %in, i8 0, i32 17, i1 0)",
              "a write of 17 bytes");
  expectFault("call void @llvm.memcpy(ptr %out, ptr %in, i32 17, i1 0)",
              "a read of 17 bytes");
  expectResults("%result = load i32, ptr @table", [](int) { return 7; });
  expectFault("%v = load <3 x i32>, ptr @table", "of an allocation of 8");
  sharedBytes = 508;
  expectFault(writeCell, "thread 127: out of bounds: a write of 4 bytes at "
                         "byte 508 of shared memory");
}

TEST_P(Faults, AMisalignedAccess) {
  expectFault("store i32 1, ptr %own, align 8", "misaligned");
  expectFault("store i32 1, ptr addrspace(3) %cell, align 8", "misaligned");
}

TEST_P(Faults, AnUninitialisedReadGivesPoison) {
  auto poisoned = [](int) { return poisonWord; };
  expectResults("%result = load i32, ptr %own", poisoned);
  // Nor does a block see what the one before it left.
  blocks = 2;
  expectResults("%result = load i32, ptr addrspace(3) %cell\n" + writeCell,
                poisoned);
}

TEST_P(Faults, AMissingBarrier) {
  expectResults(writeCell + barrier() + readOtherWave,
                [](int thread) { return thread ^ 64; });
  expectFault(writeCell + readOtherWave, "race");
  expectFault(writeCell + barrier() + readOtherWave + writeCell, "race");
  EXPECT_EQ(run(writeCell + barrier() + readOtherWave + barrier() + writeCell),
            "");
}

TEST_P(Faults, ARaceInEitherOrder) {
  std::set<std::string> kinds;
  for (seed = 0; seed < 8; ++seed) {
    std::string error = run(R"(
        %writes = icmp ult i32 %t, 64
        br i1 %writes, label %write, label %read
      write:
        store i32 1, ptr addrspace(3) @shared
        ret void
      read:
        %result = load i32, ptr addrspace(3) @shared)");
    ASSERT_NE(error.find("race: a "), std::string::npos) << error;
    kinds.insert(error.substr(error.find("race: a "), 12));
  }
  EXPECT_EQ(kinds, std::set<std::string>({"race: a read", "race: a writ"}));
}

TEST_P(Faults, LanesThatPartWays) {
  auto split = [&](int first, const std::string &ofFirst) {
    return "%c = icmp ult i32 %t, " + std::to_string(first) +
           "\nbr i1 %c, label %first, label %rest\nfirst:" + ofFirst +
           "\nret void\nrest:" + barrier();
  };
  expectFault(split(5, "\n"), "divergent collective");
  expectFault(split(5, barrier()), "deadlock");
  // Whole waves may.
  EXPECT_EQ(run(split(64, "\n")), "");
  EXPECT_EQ(run(split(64, barrier())), "");
}

TEST_P(Faults, AWaitThatNeverEnds) {
  expectFault(R"(
      br label %spin
    spin:
      %flag = load volatile i32, ptr %in
      %isSet = icmp eq i32 %flag, 0
      br i1 %isSet, label %done, label %spin
    done:)",
              "endless loop");
}

TEST_P(Faults, WhatIsNotModelled) {
  expectFault("%v = call i32 @llvm.nvvm.read.ptx.sreg.clock()",
              "unknown intrinsic llvm.nvvm.read.ptx.sreg.clock");
  expectFault("%v = call float @llvm.amdgcn.sin.f32(float 1.0)",
              "unknown intrinsic llvm.amdgcn.sin.f32");
  expectFault("%v = call <1 x i32> @llvm.masked.load(ptr %in, <1 x i1> poison, "
              "<1 x i32> poison)",
              "unknown intrinsic llvm.masked.load");
  expectFault("%v = cmpxchg ptr %in, i32 0, i32 1 monotonic monotonic",
              "unknown instruction cmpxchg");
  expectFault(R"(%v = call i32 asm "neg.s32 $0, $0;", "=r,0"(i32 %t))",
              "unknown inline assembly \"neg.s32");
  expectResults(R"(%result = call i32 asm sideeffect "", "=v,0"(i32 %t))",
                [](int thread) { return thread; });
}

TEST_P(Faults, ALaunchBeyondTheLimits) {
  sharedBytes = (gpu == "sm_80" ? 163 : 64) << 10;
  EXPECT_EQ(run(""), "");
  ++sharedBytes;
  expectFault("", "bytes of shared memory, and " + gpu + " has");
  threads = 2048;
  expectFault("", "a block of 2048 threads");
  attributes = gpu == "sm_80" ? R"("nvvm.maxntid"="64,1,1")"
                              : "!reqd_work_group_size !{i32 64, i32 1, i32 1}";
  expectFault("", "launched with 2048 threads, and compiled for 64");
}

TEST_P(Faults, TheSeedDecidesTheOrder) {
  blocks = 5;
  // Each thread writes its number at the place of its arrival.
  const std::string body = R"(
    %turn = atomicrmw add ptr %in, i32 1 monotonic
    %slot = urem i32 %turn, 128
    %place = getelementptr i32, ptr %out, i32 %slot
    %high = shl i32 %b, 16
    %name = or i32 %high, %t
    store i32 %name, ptr %place)";
  input = {0};
  std::set<uint32_t> lastBlocks, firstWaves, firstLanes;
  for (seed = 0; seed < 8; ++seed) {
    ASSERT_EQ(run(body), "");
    lastBlocks.insert(output[0] >> 16);
    firstWaves.insert(output[0] % 128 / 64);
    firstLanes.insert(output[0] % 32);
  }
  EXPECT_GT(lastBlocks.size(), 1U);
  EXPECT_GT(firstWaves.size(), 1U);
  EXPECT_GT(firstLanes.size(), 1U);
  --seed;
  std::vector<uint32_t> before = output;
  ASSERT_EQ(run(body), "");
  EXPECT_EQ(output, before);
}

TEST_F(KernelTest, ABarrierWithoutFences) {
  gpu = "gfx1100";
  const std::string release = "fence release\n", acquire = "fence acquire\n";
  const std::string bare =
      "br label %meet\nmeet:\n"
      "call void @llvm.amdgcn.s.barrier()\nbr label %after\nafter:\n";
  EXPECT_EQ(run(writeCell + release + bare + acquire + readOtherWave), "");
  expectFault(writeCell + bare + acquire + readOtherWave, "fences");
  expectFault(release + writeCell + bare + acquire + readOtherWave, "fences");
  expectFault(writeCell + release + bare + readOtherWave, "fences");
}

class AsyncCopy : public KernelTest {
protected:
  /// Each thread copies `input` to its own 16 bytes, and later reads some.
  std::string kernel(const std::string &between, int distance = 0) {
    sharedBytes = 16 * threads;
    return R"(
      %to = getelementptr <4 x i32>, ptr addrspace(3) @shared, i32 %t
      %from = addrspacecast ptr %in to ptr addrspace(1)
      store i32 5, ptr addrspace(3) %to
      call void @llvm.nvvm.cp.async.cg.shared.global.16(ptr addrspace(3) %to,
                                                        ptr addrspace(1) %from)
      )" + between +
           "%other = xor i32 %t, " + std::to_string(distance) + R"(
      %there = getelementptr <4 x i32>, ptr addrspace(3) @shared, i32 %other
      %result = load i32, ptr addrspace(3) %there)";
  }
  static std::string wait(int pending) {
    return "call void @llvm.nvvm.cp.async.wait.group(i32 " +
           std::to_string(pending) + ")\n";
  }
  const std::string commit = "call void @llvm.nvvm.cp.async.commit.group()\n";
};

TEST_F(AsyncCopy, ArrivesOnlyWhenItsGroupIsAwaited) {
  for (const std::string &enough :
       {commit + wait(0), commit + commit + wait(1)})
    expectResults(kernel(enough), [](int) { return 10; });
  for (const std::string &early :
       {commit + barrier(), wait(0), commit + wait(1)})
    expectResults(kernel(early), [](int) { return poisonWord; });
}

TEST_F(AsyncCopy, NeedsABarrierAfterTheWait) {
  expectResults(kernel(commit + wait(0) + barrier(), 64),
                [](int) { return 10; });
  expectFault(kernel(commit + barrier() + wait(0), 64), "race");
}

TEST_F(AsyncCopy, ChecksItsSource) {
  input.pop_back();
  expectFault(kernel(""),
              "a read of 16 bytes at byte 0 of an allocation of 12");
}

} // namespace
