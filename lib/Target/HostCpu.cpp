#include "moe/Target/HostCpu.h"

#if defined(__x86_64__)

#include <array>
#include <cpuid.h>
#include <cstdint>

// `__builtin_cpu_supports` finds nothing on a processor whose vendor it does
// not know, such as Hygon or Zhaoxin. The bits mean the same on all.

namespace {

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };

/// The bits of XCR0 for the registers that the operating system must save.
constexpr unsigned ymmState = 0x06;
constexpr unsigned zmmState = 0xe6;

struct Feature {
  std::string_view name;
  unsigned leaf;
  Register where;
  unsigned bit;
  unsigned state = 0;
};

constexpr Feature features[] = {
    {"sse2", 1, Edx, bit_SSE2},
    {"sse3", 1, Ecx, bit_SSE3},
    {"ssse3", 1, Ecx, bit_SSSE3},
    {"sse4.1", 1, Ecx, bit_SSE4_1},
    {"sse4.2", 1, Ecx, bit_SSE4_2},
    {"avx", 1, Ecx, bit_AVX, ymmState},
    {"f16c", 1, Ecx, bit_F16C, ymmState},
    {"fma", 1, Ecx, bit_FMA, ymmState},
    {"avx2", 7, Ebx, bit_AVX2, ymmState},
    {"avx512f", 7, Ebx, bit_AVX512F, zmmState},
    {"avx512bw", 7, Ebx, bit_AVX512BW, zmmState},
    {"avx512dq", 7, Ebx, bit_AVX512DQ, zmmState},
    {"avx512vl", 7, Ebx, bit_AVX512VL, zmmState},
    {"avx512vnni", 7, Ecx, bit_AVX512VNNI, zmmState},
};

} // namespace

/// All zero for a leaf that the processor lacks.
static std::array<unsigned, 4> readLeaf(unsigned leaf) {
  std::array<unsigned, 4> values{};
  __get_cpuid_count(leaf, 0, &values[Eax], &values[Ebx], &values[Ecx],
                    &values[Edx]);
  return values;
}

static unsigned readSavedState() {
  unsigned state = 0;
  if (readLeaf(1)[Ecx] & bit_OSXSAVE)
    asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

bool moe::hostCpuHas(std::string_view feature) {
  for (const Feature &known : features)
    if (known.name == feature)
      return (readLeaf(known.leaf)[known.where] & known.bit) &&
             (readSavedState() & known.state) == known.state;
  return false;
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

bool moe::hostCpuHas(std::string_view feature) {
  unsigned long present = getauxval(AT_HWCAP);
  return (feature == "neon" && (present & HWCAP_ASIMD)) ||
         (feature == "dotprod" && (present & HWCAP_ASIMDDP));
}

#else

bool moe::hostCpuHas(std::string_view feature) { return false; }

#endif
