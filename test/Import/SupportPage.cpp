// Prints docs/supported.md from the tables that the compiler itself uses.

#include "moe/Format/Format.h"
#include "moe/Model/Architecture.h"
#include "moe/Model/ModelType.h"
#include "moe/Target/Target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace moe;
using llvm::formatv;
using llvm::outs;
using enum Architecture::Feature;

static std::string listFeatures(
    const Architecture &architecture, llvm::StringRef first,
    llvm::ArrayRef<std::pair<Architecture::Feature, const char *>> labels) {
  llvm::SmallVector<llvm::StringRef> parts;
  if (!first.empty())
    parts.push_back(first);
  for (auto [feature, label] : labels)
    if (architecture.has(feature))
      parts.push_back(label);
  return llvm::join(parts, ", ");
}

static const char *getName(GatingFunction gating) {
  constexpr const char *names[] = {"softmax", "sigmoid", "topk_softmax",
                                   "sqrt_softplus"};
  return names[static_cast<int>(gating) - 1];
}

static const char *getActivationName(const Architecture &architecture) {
  bool gated = !architecture.has(Ungated);
  switch (architecture.activation) {
  case Activation::Silu:
    return gated ? "SwiGLU" : "SiLU";
  case Activation::Gelu:
    return gated ? "GeGLU" : "GELU";
  case Activation::Relu:
    return gated ? "ReGLU" : "ReLU";
  case Activation::ReluSquared:
    return "ReLU²";
  case Activation::SiluOai:
    return "gpt-oss's SwiGLU";
  case Activation::Situ:
    return "SiTU";
  }
  llvm_unreachable("every activation is handled");
}

static void printArchitectures() {
  outs()
      << "\n## Architectures\n\n"
         "The name is a GGUF file's `general.architecture`. \"Keys\" are the\n"
         "[metadata](models.md#what-is-read) that the architecture obeys.\n\n"
         "| Name | Router | Keys | Experts | Shared expert |\n"
         "|---|---|---|---|---|\n";
  for (const Architecture &row : allArchitectures())
    outs() << formatv(
        "| `{0}` | {1} | {2} | {3} | {4} |\n", row.name,
        listFeatures(row, row.gating ? getName(*row.gating) : "by key",
                     {{Norm, "normalised"},
                      {SelectionBias, "bias"},
                      {RankLogits, "ranks logits"},
                      {IdTable, "id table"},
                      {RouterInput, "own input"}}),
        listFeatures(row, "",
                     {{GatingKey, "gating"},
                      {NormKey, "norm"},
                      {ScaleKey, "scale"},
                      {ClampKey, "clamp"}}),
        listFeatures(row, getActivationName(row),
                     {{Biases, "biases"},
                      {WeighInput, "weighted input"},
                      {Latent, "latent"}}),
        listFeatures(row, "", {{Shared, "yes"}, {SharedGate, "gated"}}));
}

static void printModelTypes() {
  outs() << "\n## Hugging Face folders\n\n| `model_type` | Architecture "
            "|\n|---|---|\n";
  for (const ModelType &type : allModelTypes())
    outs() << formatv("| `{0}` | `{1}` |\n", type.name, type.architecture);
}

static void printFormats() {
  outs() << "\n## Weight types\n\n"
            "Every type works on every target. A row must be whole blocks.\n\n"
            "| Type | Block | Bits per weight | In GGUF |\n|---|---|---|---|\n";
  for (const Format &format : allFormats())
    outs() << formatv("| `{0}` | {1} | {2:F2} | {3} |\n", format.name,
                      format.blockSize,
                      8.0 * format.blockBytes / format.blockSize,
                      format.ggmlType == noGgmlType ? "no" : "yes");
}

static void printTargets() {
  outs() << "\n## Targets\n\n| `--target` | Runs on |\n|---|---|\n";
  for (const Target &target : allTargets())
    outs() << formatv("| `{0}` | {1} |\n", target.name,
                      target.isGPU() ? "GPU" : "CPU");
}

int main() {
  outs() << "<!-- Generated: build/bin/moe-test-support-page > "
            "docs/supported.md -->\n"
            "# Supported targets, types and architectures\n";
  printTargets();
  printFormats();
  printArchitectures();
  printModelTypes();
}
