// Hopper's asynchronous instructions do what the PTX ISA says, and each of
// their checks fails on a wrong kernel.

#include "Fixture.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

using namespace moe::executor;

namespace {

const std::string mbarrier =
    "ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @shared, i32 2048)";

std::string call(const std::string &name, const std::string &operands = "",
                 const std::string &type = "void") {
  return "\ncall " + type + " @llvm.nvvm." + name + "(" + operands + ")\n";
}

/// `label` must be new.
std::string inThread(int thread, const std::string &label,
                     const std::string &body) {
  return "\n%is" + label + " = icmp eq i32 %t, " + std::to_string(thread) +
         "\nbr i1 %is" + label + ", label %" + label + ", label %after" +
         label + "\n" + label + ":\n" + body + "\nbr label %after" + label +
         "\nafter" + label + ":\n";
}

std::string awaitPhase(int parity) {
  return R"(
    call void asm sideeffect "{ .reg .pred P1; LAB_WAIT:
      mbarrier.try_wait.parity.shared.b64 P1, [$0], $1, $2;
      @P1 bra.uni DONE; bra.uni LAB_WAIT; DONE: }", "r,r,r"()" +
         mbarrier + ", i32 " + std::to_string(parity) + ", i32 0)\n";
}

const std::string arrive = call("mbarrier.arrive.shared", mbarrier, "i64");

std::string copyBulk(int bytes, int expected) {
  return call("mbarrier.arrive.expect.tx.scope.cta.space.cta",
              mbarrier + ", i32 " + std::to_string(expected), "i64") +
         "%to = addrspacecast ptr addrspace(3) @shared to ptr addrspace(7)\n"
         "%from = addrspacecast ptr %in to ptr addrspace(1)" +
         call("cp.async.bulk.global.to.shared.cluster",
              "ptr addrspace(7) %to, " + mbarrier +
                  ", ptr addrspace(1) %from, i32 " + std::to_string(bytes) +
                  ", i16 0, i64 0, i1 0, i1 0");
}

const std::string readCell = "%result = load i32, ptr addrspace(3) %cell\n";

class Hopper : public KernelTest {
protected:
  void SetUp() override {
    gpu = "sm_90a";
    sharedBytes = 2056;
    input.resize(256);
    std::iota(input.begin(), input.end(), 100);
  }

  std::string init(int arrivals) const {
    return inThread(0, "init",
                    call("mbarrier.init.shared",
                         mbarrier + ", i32 " + std::to_string(arrivals))) +
           barrier();
  }
};

TEST_F(Hopper, ABulkCopyEndsWithItsPhase) {
  std::string start = init(1) + inThread(70, "copy", copyBulk(512, 512));
  expectResults(start + awaitPhase(0) + readCell,
                [](int thread) { return 100 + thread; });
  expectResults(start + barrier() + readCell + barrier() + awaitPhase(0),
                [](int) { return poisonWord; });
  // The phase before the first counts as ended.
  expectFault(start + awaitPhase(1), "ends while copies");
}

TEST_F(Hopper, APhaseThatCannotEnd) {
  auto copy = [&](int arrivals, int bytes, int expected) {
    return init(arrivals) + inThread(0, "copy", copyBulk(bytes, expected)) +
           awaitPhase(0);
  };
  EXPECT_EQ(run(copy(1, 32, 32)), "");
  expectFault(copy(2, 32, 32), "deadlock");
  expectFault(copy(1, 32, 48), "deadlock");
  expectFault(copy(1, 32, 16), "deadlock");
  expectFault(copy(1, 24, 24), "no multiple of 16");
  expectFault(copy(1, 1040, 1040), "out of bounds");
  expectFault(init(1) + inThread(0, "copy", copyBulk(32, 48) + arrive),
              "all of its 1 arrivals");
  expectFault(arrive, "not initialised");
}

TEST_F(Hopper, PhasesOrderAccesses) {
  const std::string write = "store i32 %t, ptr addrspace(3) %cell\n";
  const std::string read = R"(
    %other = xor i32 %t, 64
    %there = getelementptr i32, ptr addrspace(3) @shared, i32 %other
    %result = load i32, ptr addrspace(3) %there
  )";
  auto meet = [](int threads) {
    return call("barrier.cta.sync.aligned.count",
                "i32 1, i32 " + std::to_string(threads));
  };
  auto fromOther = [](int thread) { return thread ^ 64; };
  expectResults(init(128) + arrive + awaitPhase(0) + write + arrive +
                    awaitPhase(1) + read,
                fromOther);
  expectResults(meet(128) + write + meet(128) + read, fromOther);
  expectFault(init(128) + write + arrive + read, "race");
  expectFault(meet(160), "deadlock");
}

/// A is 1 at (r, r % 16), so row r of the sums is row r % 16 of B.
const std::string loadA = R"(
  %lane = and i32 %t, 31
  %row = lshr i32 %lane, 2
  %pair = and i32 %lane, 3
  %half = lshr i32 %row, 1
  %holds = icmp eq i32 %half, %pair
  %odd = trunc i32 %row to i1
  %one = select i1 %odd, i32 u0x3f800000, i32 u0x3f80
  %a = select i1 %holds, i32 %one, i32 0
)";

/// Of the second 16 of the 64 elements in each of B's rows of 128 bytes.
const std::string multiply =
    R"(
  %sums = call {float, float, float, float} asm sideeffect
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 )"
    R"({$0,$1,$2,$3}, {$8,$9,$10,$11}, $12, 1, 1, 1, 0;",
    "=f,=f,=f,=f,0,1,2,3,r,r,r,r,l"(float 0.0, float 0.0, float 0.0, float 0.5,
    i32 %a, i32 0, i32 0, i32 %a, i64 u0x4000004000011002)
  %last = extractvalue {float, float, float, float} %sums, 3
  %result = bitcast float %last to i32
)";
const std::string fence = call("wgmma.fence.sync.aligned");
const std::string commit = call("wgmma.commit_group.sync.aligned");
const std::string awaitProducts =
    call("wgmma.wait_group.sync.aligned", "i64 0");

TEST_F(Hopper, AProductReadsSwizzledRows) {
  auto element = [](int k, int column) { return float(k + 16 * column); };
  std::array<uint16_t, 512> b{};
  for (int column = 0; column < 8; ++column)
    for (int k = 0; k < 16; ++k)
      b[column * 64 + ((2 + k / 8) ^ column) * 8 + k % 8] =
          std::bit_cast<uint32_t>(element(k, column)) >> 16;
  std::memcpy(input.data(), b.data(), sizeof b);
  expectResults(init(1) + inThread(0, "copy", copyBulk(1024, 1024)) +
                    awaitPhase(0) + loadA + fence + multiply + commit +
                    awaitProducts,
                [&](int thread) {
                  return std::bit_cast<uint32_t>(
                      0.5F + element(thread % 32 / 4 + 8, thread % 4 * 2 + 1));
                });
}

TEST_F(Hopper, RoundsToE4M3) {
  // Ties go to the even code, and what is too large to the largest.
  const std::pair<float, uint32_t> cases[] = {
      {1, 0x38},   {1.0625, 0x38}, {1.1875, 0x3a}, {-448, 0xfe},
      {1e9, 0x7e}, {0x1p-9, 0x01}, {0x1p-10, 0},   {NAN, 0x7f}};
  for (size_t i = 0; i < input.size(); ++i)
    input[i] = std::bit_cast<uint32_t>(cases[i % 8].first);
  expectResults(R"(
    %place = getelementptr float, ptr %in, i32 %t
    %low = load float, ptr %place
    %pair = call i16 @llvm.nvvm.ff.to.e4m3x2.rn(float 2.0, float %low)
    %result = zext i16 %pair to i32)",
                [&](int thread) { return 0x4000 | cases[thread % 8].second; });
}

TEST_F(Hopper, AProductNeedsItsFences) {
  std::string pieces =
      init(128) + loadA + "%from = addrspacecast ptr %in to ptr addrspace(1)" +
      call("cp.async.ca.shared.global.4",
           "ptr addrspace(3) %cell, ptr addrspace(1) %from") +
      call("cp.async.mbarrier.arrive.noinc.shared", mbarrier) + awaitPhase(0);
  std::string proxy = call("fence.proxy.async.shared_cta");
  EXPECT_EQ(run(pieces + proxy + fence + multiply), "");
  expectFault(pieces + proxy + multiply, "needs a wgmma.fence");
  expectFault(pieces + fence + multiply, "needs a fence.proxy.async");
}

TEST_F(Hopper, BMustStayUntilTheProductEnds) {
  std::string start = loadA + fence + multiply + commit;
  std::string write =
      barrier() + "store i32 0, ptr addrspace(3) %cell" + barrier();
  EXPECT_EQ(run(start + awaitProducts + write), "");
  expectFault(start + write + awaitProducts, "an operand has changed");
}

} // namespace
