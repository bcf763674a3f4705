// One product of one element of A and one of B must land in one element of D.

#include "Fixture.h"

#include <bit>

using namespace moe::executor;

namespace {

struct Place {
  unsigned lane, element;
};

struct Case {
  const char *gpu;
  const char *intrinsic;
  const char *operandType;
  /// How many operands of that type make up A and B.
  int partsOfA, partsOfB;
  int sums;
  /// A[13][k], B[k][6] and D[13][6], with k = 11, or 3 at a depth of 8. AMD's
  /// are what its Matrix Instruction Calculator gives for `--get-register`.
  Place a, b, d;
};

const Case cases[] = {
    {"sm_75",
     "nvvm.mma.m16n8k8.row.col.f32.f32",
     "<2 x half>",
     2,
     1,
     4,
     {21, 3},
     {25, 1},
     {23, 2}},
    {"sm_80",
     "nvvm.mma.m16n8k16.row.col.bf16",
     "i32",
     4,
     2,
     4,
     {21, 7},
     {25, 3},
     {23, 2}},
    {"gfx1100",
     "amdgcn.wmma.f32.16x16x16.f16",
     "<16 x half>",
     1,
     1,
     8,
     {13, 11},
     {6, 11},
     {22, 6}},
    {"gfx1201",
     "amdgcn.wmma.f32.16x16x16.bf16",
     "<8 x i16>",
     1,
     1,
     8,
     {13, 7},
     {6, 7},
     {22, 5}},
    {"gfx942",
     "amdgcn.mfma.f32.16x16x16f16",
     "<4 x half>",
     1,
     1,
     4,
     {45, 3},
     {38, 3},
     {54, 1}},
};

class Matrix : public KernelTest {
protected:
  /// A lane's part of the input is 16 elements of A, then 16 of B.
  static constexpr unsigned elements = 16;

  void set(unsigned lane, unsigned element, uint16_t bits) {
    input[lane * elements + element / 2] |= uint32_t(bits) << element % 2 * 16;
  }

  /// Its result is the sum in register `c.d.element`, which starts as 1.
  std::string prepare(const Case &c, uint16_t a, uint16_t b) {
    gpu = c.gpu;
    threads = findGpu(gpu)->waveSize;
    input.assign(threads * elements, 0);
    set(c.a.lane, c.a.element, a);
    set(c.b.lane, elements + c.b.element, b);

    std::ostringstream ir, operands;
    for (int part = 0; part < c.partsOfA + c.partsOfB; ++part) {
      int word = part < c.partsOfA ? part : elements / 2 + part - c.partsOfA;
      ir << "%p" << part << " = getelementptr [16 x i32], ptr %in, i32 %t, i32 "
         << word << "\n%v" << part << " = load " << c.operandType << ", ptr %p"
         << part << ", align 4\n";
      operands << c.operandType << " %v" << part << ", ";
    }
    bool isAmd = findGpu(gpu)->isAmd();
    std::string type = isAmd ? "<" + std::to_string(c.sums) + " x float>"
                             : "{float, float, float, float}";
    operands << (isAmd ? type + " splat (float 1.0)"
                       : "float 1.0, float 1.0, float 1.0, float 1.0")
             << (threads == 64 ? ", i32 0, i32 0, i32 0" : "");
    ir << "%d = call " << type << " @llvm." << c.intrinsic << "("
       << operands.str()
       << ")\n%sum = " << (isAmd ? "extractelement " : "extractvalue ") << type
       << " %d, " << (isAmd ? "i32 " : "") << c.d.element
       << "\n%result = bitcast float %sum to i32";
    return ir.str();
  }

  void expectSum(const std::string &kernel, const Case &c, float sum) {
    expectResults(kernel, [&](unsigned lane) {
      return std::bit_cast<uint32_t>(lane == c.d.lane ? sum : 1.0F);
    });
  }
};

TEST_F(Matrix, PutsAProductWhereTheVendorSays) {
  // 2 and -2, as f16 and as bf16.
  constexpr uint16_t two = 0x4000, minusTwo = 0xc000;
  for (const Case &c : cases) {
    std::string kernel = prepare(c, two, minusTwo);
    if (gpu == "gfx1100") {
      expectFault(kernel, "must hold the same A and B");
      set(c.a.lane + 16, c.a.element, two);
      set(c.b.lane + 16, elements + c.b.element, minusTwo);
    }
    expectSum(kernel, c, -3);
  }
}

TEST_F(Matrix, FlushesSubnormalOperandsOnlyOnGfx90a) {
  // 2^-15 and 2^15.
  const Case &mfma = cases[4];
  std::string kernel = prepare(mfma, 0x0200, 0x7800);
  expectSum(kernel, mfma, 2);
  gpu = "gfx90a";
  expectSum(kernel, mfma, 1);
}

} // namespace
