// Known answers for the instructions.

#include "Fixture.h"

#include <bit>

using namespace moe::executor;

namespace {

std::string call(const std::string &intrinsic, const std::string &before = "") {
  return before + "\n%result = call i32 @llvm." + intrinsic;
}

auto always(uint32_t value) {
  return [=](int) { return value; };
}

using Instructions = KernelTest;

TEST_F(Instructions, OfAWarp) {
  expectResults(call("nvvm.shfl.sync.idx.i32(i32 -1, i32 %t, i32 37, i32 31)"),
                [](int t) { return t / 32 * 32 + 5; });
  expectResults(call("nvvm.shfl.sync.bfly.i32(i32 -1, i32 %t, i32 9, i32 31)"),
                [](int t) { return t ^ 9; });
  expectResults(
      call("nvvm.redux.sync.max(i32 %v, i32 -1)", "%v = sub i32 3, %t"),
      [](int t) { return 3 - t / 32 * 32; });
  expectResults(
      call("nvvm.match.any.sync.i32(i32 -1, i32 %v)", "%v = and i32 %t, 3"),
      [](int t) { return 0x11111111U << t % 4; });
  expectResults(
      call("nvvm.vote.ballot.sync(i32 -1, i1 %v)", "%v = icmp ult i32 %t, 3"),
      [](int t) { return t < 32 ? 7 : 0; });
  expectFault("call void @llvm.nvvm.bar.warp.sync(i32 255)", "member mask");
}

TEST_F(Instructions, OfAWave) {
  auto dpp = [](int control) {
    return call("amdgcn.update.dpp.i32(i32 0, i32 %t, i32 " +
                std::to_string(control) + ", i32 15, i32 15, i1 1)");
  };
  for (int size : {64, 32}) {
    gpu = size == 64 ? "gfx906" : "gfx1030";
    expectResults(call("amdgcn.ds.bpermute(i32 148, i32 %t)"),
                  [&](int t) { return t / size * size + 37 % size; });
    expectResults(call("amdgcn.readlane.i32(i32 %t, i32 9)"),
                  [&](int t) { return t / size * size + 9; });
    expectResults(call("amdgcn.readfirstlane.i32(i32 %t)"),
                  [&](int t) { return t / size * size; });
  }
  expectFault(call("amdgcn.readlane.i32(i32 %t, i32 %t)"), "must be uniform");
  expectResults(dpp(0b00111001), [](int t) { return t / 4 * 4 + (t + 1) % 4; });
  expectResults(dpp(0x140), [](int t) { return t / 16 * 16 + 15 - t % 16; });
  expectResults(dpp(0x141), [](int t) { return t / 8 * 8 + 7 - t % 8; });
  expectResults(dpp(0x164), [](int t) { return t ^ 4; });
  expectResults(call("amdgcn.permlanex16.i32(i32 0, i32 %t, i32 u0x76543210, "
                     "i32 u0xfedcba98, i1 0, i1 1)"),
                [](int t) { return t ^ 16; });

  gpu = "gfx906";
  expectFault(dpp(0x164), "DPP control");
  expectFault(call("amdgcn.ballot.i32(i1 1)"), "for waves of 32, not 64");
  expectResults(R"(
    %v = icmp eq i32 %t, 34
    %votes = call i64 @llvm.amdgcn.ballot.i64(i1 %v)
    %high = lshr i64 %votes, 32
    %result = trunc i64 %high to i32)",
                [](int t) { return t < 64 ? 4 : 0; });
}

TEST_F(Instructions, ThatPermuteBytes) {
  expectResults(
      call("nvvm.prmt(i32 u0x83020100, i32 u0x07060504, i32 u0xb861)"),
      always(0xff000601));
  gpu = "gfx906";
  auto perm = [](const std::string &selector) {
    return call("amdgcn.perm(i32 u0x07060504, i32 u0x83020100, i32 u" +
                selector + ")");
  };
  expectResults(perm("0x09080601"), always(0xff000601));
  expectResults(perm("0x0d0c0703"), always(0xff000783));
}

TEST_F(Instructions, ThatLoadMatrices) {
  threads = 32;
  // Element j of row i is 8i + j, and lane i names row 31 - i.
  auto load = [&](const std::string &variant) {
    return R"(
      %row = getelementptr <8 x i16>, ptr addrspace(3) @shared, i32 %t
      %short = trunc i32 %t to i16
      %first = shl i16 %short, 3
      %one = insertelement <8 x i16> poison, i16 %first, i32 0
      %all = shufflevector <8 x i16> %one, <8 x i16> poison,
                           <8 x i32> zeroinitializer
      %values = add <8 x i16> %all,
          <i16 0, i16 1, i16 2, i16 3, i16 4, i16 5, i16 6, i16 7>
      store <8 x i16> %values, ptr addrspace(3) %row)" +
           barrier() + R"(
      %other = sub i32 31, %t
      %named = getelementptr <8 x i16>, ptr addrspace(3) @shared, i32 %other
      %r = call {i32, i32, i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.)" +
           variant + R"(.b16.p3(ptr addrspace(3) %named)
      %result = extractvalue {i32, i32, i32, i32} %r, 2)";
  };
  auto element = [](int row, int column) { return 8 * (15 - row) + column; };
  expectResults(load("x4"), [&](int t) {
    return element(t / 4, t % 4 * 2) | element(t / 4, t % 4 * 2 + 1) << 16;
  });
  expectResults(load("x4.trans"), [&](int t) {
    return element(t % 4 * 2, t / 4) | element(t % 4 * 2 + 1, t / 4) << 16;
  });
}

TEST_F(Instructions, ThatRoundTo16Bits) {
  auto expectFma = [&](const std::string &type, uint32_t a, uint32_t b,
                       uint32_t c, uint32_t expected) {
    input = {a, b, c};
    std::string body, operands;
    for (std::string i : {"0", "1", "2"}) {
      body += "%p" + i + " = getelementptr i32, ptr %in, i32 " + i + "\n%v" +
              i + " = load " + type + ", ptr %p" + i + "\n";
      operands += (i == "0" ? "" : ", ") + type + " %v" + i;
    }
    expectResults(body + "%r = call " + type + " @llvm.fma(" + operands +
                      ")\n%result = bitcast " + type + " %r to i32",
                  always(expected));
  };
  // Low halves: 1.5 (1 + ulp) is a tie, and goes to even. High halves: a
  // subnormal factor keeps its value.
  expectFma("<2 x bfloat>", 0x00033fc0, 0x7f003f81, 0, 0x3d403fc2);
  expectFma("<2 x half>", 0x00033e00, 0x78003c01, 0, 0x1e003e02);
}

TEST_F(Instructions, ThatMultiplyPairs) {
  gpu = "gfx906";
  expectResults(R"(
    %sum = call float @llvm.amdgcn.fdot2(<2 x half> <half 2.0, half 3.0>,
        <2 x half> <half 5.0, half 7.0>, float 0.5, i1 0)
    %result = bitcast float %sum to i32)",
                always(std::bit_cast<uint32_t>(31.5F)));
}

} // namespace
