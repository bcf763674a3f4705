#include "cpu/Features.h"

#if defined(__x86_64__)

bool moe::cpu::hasFeature(std::string_view name) {
  // The builtin takes only literals.
#define MOE_FEATURE_AS(llvmName, builtinName)                                  \
  if (name == llvmName)                                                        \
  return __builtin_cpu_supports(builtinName) != 0
#define MOE_FEATURE(llvmName) MOE_FEATURE_AS(llvmName, llvmName)
  MOE_FEATURE("x86-64");
  MOE_FEATURE("x86-64-v2");
  MOE_FEATURE("x86-64-v3");
  MOE_FEATURE("x86-64-v4");
  MOE_FEATURE("sse2");
  MOE_FEATURE("sse3");
  MOE_FEATURE("ssse3");
  MOE_FEATURE("sse4.1");
  MOE_FEATURE("sse4.2");
  MOE_FEATURE("popcnt");
  MOE_FEATURE_AS("crc32", "sse4.2");
  MOE_FEATURE_AS("cx16", "x86-64-v2");
  MOE_FEATURE_AS("sahf", "x86-64-v2");
  MOE_FEATURE("xsave");
  MOE_FEATURE("movbe");
  MOE_FEATURE("lzcnt");
  MOE_FEATURE("bmi");
  MOE_FEATURE("bmi2");
  MOE_FEATURE("fma");
  MOE_FEATURE("f16c");
  MOE_FEATURE("avx");
  MOE_FEATURE("avx2");
  MOE_FEATURE("avxvnni");
  MOE_FEATURE("avx512f");
  MOE_FEATURE("avx512cd");
  MOE_FEATURE("avx512bw");
  MOE_FEATURE("avx512dq");
  MOE_FEATURE("avx512vl");
  MOE_FEATURE("avx512vnni");
  MOE_FEATURE("avx512bf16");
  MOE_FEATURE("avx512fp16");
  MOE_FEATURE("avx512vbmi");
  MOE_FEATURE("avx512vbmi2");
#undef MOE_FEATURE
#undef MOE_FEATURE_AS
  return false;
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

bool moe::cpu::hasFeature(std::string_view name) {
  unsigned long first = getauxval(AT_HWCAP);
  unsigned long second = getauxval(AT_HWCAP2);
  return (name == "neon" && (first & HWCAP_ASIMD)) ||
         (name == "dotprod" && (first & HWCAP_ASIMDDP)) ||
         (name == "fullfp16" && (first & HWCAP_ASIMDHP)) ||
         (name == "i8mm" && (second & HWCAP2_I8MM)) ||
         (name == "bf16" && (second & HWCAP2_BF16));
}

#else

bool moe::cpu::hasFeature(std::string_view name) { return false; }

#endif
