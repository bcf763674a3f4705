#include "moe/KernelGen/Cpu/InstructionSet.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

namespace moe::gen {

using Variants = std::vector<std::pair<std::string_view, InstructionSet>>;

static std::vector<std::string>
avx2And(std::initializer_list<std::string> more) {
  std::vector<std::string> features = {"sse3", "ssse3", "sse4.1", "sse4.2",
                                       "avx",  "avx2",  "f16c",   "fma"};
  llvm::append_range(features, more);
  return features;
}

/// The best first.
static Variants describeVariants() {
  using Dot = InstructionSet::Dot;
  const char *x86 = "x86_64-unknown-linux-gnu";
  return {{"cpu-avx512",
           {.triple = x86,
            .features = avx2And(
                {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"}),
            .dot = Dot::UnsignedQuads,
            .lanes = 16,
            .registerRows = 6,
            .stripWidth = 32,
            .fileStripWidth = 32}},
          {"cpu-avx2",
           {.triple = x86,
            .features = avx2And({}),
            .dot = Dot::Pairs,
            .lanes = 8,
            .registerRows = 4,
            .stripWidth = 16,
            .fileStripWidth = 8}},
          {"cpu-neon",
           {.triple = "aarch64-unknown-linux-gnu",
            .features = {"neon", "dotprod"},
            .dot = Dot::SignedQuads,
            .lanes = 4,
            .registerRows = 3,
            .stripWidth = 16,
            .fileStripWidth = 16}}};
}

static InstructionSet describeHost(const Variants &variants) {
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  auto isPresent = [&](const std::string &name) { return host.lookup(name); };
  for (const auto &[name, variant] : variants)
    if (llvm::all_of(variant.features, isPresent))
      return variant;
  InstructionSet older{.triple = llvm::sys::getProcessTriple()};
  llvm::copy_if(avx2And({"neon"}), std::back_inserter(older.features),
                isPresent);
  return older;
}

const InstructionSet &getInstructionSet(const Target &target) {
  static const Variants variants = describeVariants();
  static const InstructionSet host = describeHost(variants);
  for (const auto &[name, variant] : variants)
    if (name == target.name)
      return variant;
  return host;
}

} // namespace moe::gen
