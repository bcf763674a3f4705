// The matrix and dot instructions: D[i][j] = C[i][j] + sum of A[i][k] B[k][j].
//
// Each layout says which element of a matrix is a lane's n-th. They are the
// vendors' formulas, and share nothing with the compiler's, so that a mistake
// there shows. Sums are rounded to nearest after each product; the hardware's
// rounding is not documented.

#include "Instructions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <immintrin.h>

namespace moe::executor {
namespace {

struct Position {
  int row, column;
};

/// PTX ISA 9.0, 9.7.14.5.7, "Matrix Fragments for mma.m16n8k8".
struct MmaK8 {
  static constexpr int lanes = 32, columns = 8, depth = 8, copies = 1;
  static constexpr Position a(int lane, int n) {
    return {(lane >> 2) + (n < 2 ? 0 : 8), lane % 4 * 2 + (n & 1)};
  }
  static constexpr Position b(int lane, int n) {
    return {lane % 4 * 2 + n, lane >> 2};
  }
  static constexpr Position sum(int lane, int n) {
    return {(lane >> 2) + (n < 2 ? 0 : 8), lane % 4 * 2 + (n & 1)};
  }
};

/// 9.7.14.5.8, "Matrix Fragments for mma.m16n8k16 with floating point type".
struct MmaK16 : MmaK8 {
  static constexpr int depth = 16;
  static constexpr Position a(int lane, int n) {
    bool isUpper = n < 2 || (4 <= n && n < 6);
    return {(lane >> 2) + (isUpper ? 0 : 8),
            lane % 4 * 2 + (n & 1) + (n < 4 ? 0 : 8)};
  }
  static constexpr Position b(int lane, int n) {
    return {lane % 4 * 2 + (n & 1) + (n < 2 ? 0 : 8), lane >> 2};
  }
};

/// 9.7.14.5.9 and 9.7.14.5.10, for mma.m16n8k16 and mma.m16n8k32 with `.s8`.
template <int Depth>
struct MmaOfBytes : MmaK8 {
  static constexpr int depth = Depth;
  static constexpr Position a(int lane, int n) {
    bool isUpper = n < 4 || (8 <= n && n < 12);
    return {(lane >> 2) + (isUpper ? 0 : 8),
            lane % 4 * 4 + (n & 3) + (n < 8 ? 0 : 16)};
  }
  static constexpr Position b(int lane, int n) {
    return {lane % 4 * 4 + (n & 3) + (n < 4 ? 0 : 16), lane >> 2};
  }
};

// AMD's are the "register to matrix element mappings" that the AMD Matrix
// Instruction Calculator 1.3.2 prints for `--detail-instruction`. A 16-bit
// element n lies in its register n / 2.

/// `-a rdna3 -i v_wmma_f32_16x16x16_bf16`, wave32.
struct WmmaOfRdna3 {
  static constexpr int lanes = 32, columns = 16, depth = 16, copies = 2;
  static constexpr Position a(int lane, int n) { return {lane % 16, n}; }
  static constexpr Position b(int lane, int n) { return {n, lane % 16}; }
  static constexpr Position sum(int lane, int n) {
    return {2 * n + lane / 16, lane % 16};
  }
};

/// `-a rdna4 -i v_wmma_f32_16x16x16_bf16`, wave32.
struct WmmaOfRdna4 {
  static constexpr int lanes = 32, columns = 16, depth = 16, copies = 1;
  static constexpr int k(int lane, int n) {
    return 8 * (n / 4) + 4 * (lane / 16) + n % 4;
  }
  static constexpr Position a(int lane, int n) {
    return {lane % 16, k(lane, n)};
  }
  static constexpr Position b(int lane, int n) {
    return {k(lane, n), lane % 16};
  }
  static constexpr Position sum(int lane, int n) {
    return {8 * (lane / 16) + n, lane % 16};
  }
};

/// `-a cdna2 -i v_mfma_f32_16x16x16bf16_1k`; CDNA 3's is the same.
struct Mfma {
  static constexpr int lanes = 64, columns = 16, depth = 16, copies = 1;
  static constexpr Position a(int lane, int n) {
    return {lane % 16, 4 * (lane / 16) + n};
  }
  static constexpr Position b(int lane, int n) {
    return {4 * (lane / 16) + n, lane % 16};
  }
  static constexpr Position sum(int lane, int n) {
    return {4 * (lane / 16) + n, lane % 16};
  }
};

struct F16 {
  static constexpr uint16_t exponent = 0x7c00;
  static float widen(uint16_t bits) { return _cvtsh_ss(bits); }
};

struct Bf16 {
  static constexpr uint16_t exponent = 0x7f80;
  static float widen(uint16_t bits) {
    return std::bit_cast<float>(uint32_t(bits) << 16);
  }
};

/// Copies elements out of the lanes' registers, from the operand `first` on.
template <auto PositionOf, typename Element, int Rows, int Columns>
[[gnu::always_inline]] inline void gather(Element (&matrix)[Rows][Columns],
                                          Wave wave, int lanes, int first) {
  const int perLane = Rows * Columns / lanes;
  for (int lane = 0; lane < lanes; ++lane) {
    const auto *bytes =
        reinterpret_cast<const char *>(wave[lane].registers->operands + first);
    for (int n = 0; n < perLane; ++n) {
      Position at = PositionOf(lane, n);
      std::memcpy(&matrix[at.row][at.column], bytes + n * sizeof(Element),
                  sizeof(Element));
    }
  }
}

template <typename Type, int Rows, int Columns>
void widen(float (&wide)[Rows][Columns], uint16_t (&bits)[Rows][Columns]) {
  uint16_t *narrow = bits[0];
  if (Machine::current().gpu.flushesOperands)
    for (int i = 0; i < Rows * Columns; ++i)
      narrow[i] &= narrow[i] & Type::exponent ? 0xffff : 0x8000;
  for (int i = 0; i < Rows * Columns; ++i)
    wide[0][i] = Type::widen(narrow[i]);
}

void requireEqualHalves(Wave wave, int words) {
  for (size_t lane = 0; lane < wave.size() / 2; ++lane) {
    const Lane &twin = wave[lane + wave.size() / 2];
    if (std::memcmp(wave[lane].registers, twin.registers, 4 * words) != 0)
      Machine::current().fail("threads ", wave[lane].thread, " and ",
                              twin.thread, " must hold the same A and B");
  }
}

template <typename Layout, typename Type>
void multiply(Wave wave) {
  constexpr int rows = 16, columns = Layout::columns, depth = Layout::depth;
  constexpr int holders = Layout::lanes / Layout::copies;
  constexpr int firstOfB = rows * depth / holders / 2;
  constexpr int firstSum = firstOfB + depth * columns / holders / 2;
  constexpr int sumsPerLane = rows * columns / Layout::lanes;
  requireWaveSize(wave, Layout::lanes);
  if (Layout::copies == 2)
    requireEqualHalves(wave, firstSum);
  if constexpr (std::is_same_v<Layout, Mfma>)
    for (int modifier = 0; modifier < 3; ++modifier)
      if (wave.front().operand(firstSum + sumsPerLane + modifier))
        Machine::current().fail("CBSZ, ABID and BLGP are not modelled");

  uint16_t bitsOfA[rows][depth], bitsOfB[depth][columns];
  float a[rows][depth], b[depth][columns], sums[rows][columns];
  gather<Layout::a>(bitsOfA, wave, holders, 0);
  gather<Layout::b>(bitsOfB, wave, holders, firstOfB);
  gather<Layout::sum>(sums, wave, Layout::lanes, firstSum);
  widen<Type>(a, bitsOfA);
  widen<Type>(b, bitsOfB);

  for (int k = 0; k < depth; ++k)
    for (int i = 0; i < rows; ++i)
      for (int j = 0; j < columns; ++j)
        sums[i][j] = std::fma(a[i][k], b[k][j], sums[i][j]);

  for (int lane = 0; lane < Layout::lanes; ++lane)
    for (int n = 0; n < sumsPerLane; ++n) {
      Position at = Layout::sum(lane, n);
      wave[lane].result(n) = std::bit_cast<uint32_t>(sums[at.row][at.column]);
    }
}

template <typename Layout>
void multiplyBytes(Wave wave) {
  constexpr int rows = 16, columns = Layout::columns, depth = Layout::depth;
  requireWaveSize(wave, Layout::lanes);
  int8_t a[rows][depth], b[depth][columns];
  uint32_t sums[rows][columns];
  gather<Layout::a>(a, wave, Layout::lanes, 0);
  gather<Layout::b>(b, wave, Layout::lanes, depth / 8);
  gather<Layout::sum>(sums, wave, Layout::lanes, depth / 8 + depth / 16);
  for (int lane = 0; lane < Layout::lanes; ++lane)
    for (int n = 0; n < 4; ++n) {
      auto [row, column] = Layout::sum(lane, n);
      for (int k = 0; k < depth; ++k)
        sums[row][column] += a[row][k] * b[k][column];
      wave[lane].result(n) = sums[row][column];
    }
}

/// V_DOT2_F32_F16
uint32_t dot(Site site, uint32_t a, uint32_t b, uint32_t sum, uint32_t clamps) {
  if (clamps)
    machineAt(site).fail("a dot product that clamps is not modelled");
  float result =
      std::fma(F16::widen(a), F16::widen(b), std::bit_cast<float>(sum));
  return std::bit_cast<uint32_t>(
      std::fma(F16::widen(a >> 16), F16::widen(b >> 16), result));
}

} // namespace

float widenE4M3(uint8_t bits) {
  if ((bits & 0x7f) == 0x7f)
    return NAN;
  return F16::widen((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

static std::vector<float> widenAll(Operands type,
                                   std::span<const uint8_t> bytes) {
  std::vector<float> values;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (type == Operands::E4M3) {
      values.push_back(widenE4M3(bytes[i]));
    } else if (i % 2) {
      auto bits = static_cast<uint16_t>(bytes[i] << 8 | bytes[i - 1]);
      values.push_back(type == Operands::F16 ? F16::widen(bits)
                                             : Bf16::widen(bits));
    }
  }
  return values;
}

/// "Register Fragments" of `wgmma.mma_async`: a warp holds its 16 rows of A,
/// and of each eight columns of the sums, as for mma.m16n8k16 and mma.m16n8k32.
/// Both have the same bytes of A.
void multiplyInWarpgroup(Wave wave, Operands type, bool adds,
                         std::span<const uint8_t> a,
                         std::span<const uint8_t> b) {
  constexpr int rows = 16, rowBytes = 32;
  const auto sums = static_cast<int>(b.size() / rowBytes / 2);
  uint8_t inRegisters[rows][rowBytes];
  if (a.empty()) {
    gather<MmaOfBytes<rowBytes>::a>(inRegisters, wave, MmaK16::lanes, sums);
    a = {inRegisters[0], sizeof inRegisters};
  }
  std::vector<float> left = widenAll(type, a), right = widenAll(type, b);
  size_t depth = left.size() / rows;
  for (int lane = 0; lane < MmaK16::lanes; ++lane)
    for (int n = 0; n < sums; ++n) {
      auto [row, column] = MmaK16::sum(lane, n % 4);
      float sum = adds ? std::bit_cast<float>(wave[lane].operand(n)) : 0;
      for (size_t k = 0; k < depth; ++k)
        sum = std::fma(left[row * depth + k],
                       right[(n / 4 * 8 + column) * depth + k], sum);
      wave[lane].result(n) = std::bit_cast<uint32_t>(sum);
    }
}

std::span<const Instruction> matrixInstructions() {
  static const Instruction table[] = {
      {"llvm.nvvm.mma.m16n8k8.row.col.f32.f32", multiply<MmaK8, F16>},
      {"llvm.nvvm.mma.m16n8k16.row.col.f32.f32", multiply<MmaK16, F16>},
      {"llvm.nvvm.mma.m16n8k16.row.col.bf16", multiply<MmaK16, Bf16>},
      {"llvm.nvvm.mma.m16n8k16.row.col.s8", multiplyBytes<MmaOfBytes<16>>},
      {"llvm.nvvm.mma.m16n8k32.row.col.s8", multiplyBytes<MmaOfBytes<32>>},
      {"llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16",
       multiply<WmmaOfRdna3, F16>},
      {"llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16",
       multiply<WmmaOfRdna3, Bf16>},
      {"llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v8f16",
       multiply<WmmaOfRdna4, F16>},
      {"llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v8i16",
       multiply<WmmaOfRdna4, Bf16>},
      {"llvm.amdgcn.mfma.f32.16x16x16f16", multiply<Mfma, F16>},
      {"llvm.amdgcn.mfma.f32.16x16x16bf16.1k", multiply<Mfma, Bf16>},
      {"llvm.amdgcn.fdot2", dot},
  };
  return table;
}

} // namespace moe::executor
