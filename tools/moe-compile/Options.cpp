#include "Options.h"

#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Runtime/GpuTarget.h"

#include "llvm/ADT/StringExtras.h"

namespace moe {

Stage getStage(Product product) {
  switch (product) {
  case Product::Fused:
    return Stage::Fused;
  case Product::Scheduled:
    return Stage::Scheduled;
  case Product::Plan:
  case Product::Lifetimes:
    return Stage::Planned;
  case Product::Artifact:
    return Stage::Emitted;
  }
  llvm_unreachable("unknown product");
}

static const Target *detectTarget() {
  if (Result<std::string> gpu = detectGpuTarget()) {
    Result<const Target *> target = findTargetForGpu(*gpu);
    if (target && (*target)->name != *gpu)
      llvm::errs() << "moe-compile: note: " << *gpu
                   << " has no target of its own, and gets the code of "
                   << (*target)->name << '\n';
    if (target)
      return *target;
    llvm::errs() << "moe-compile: warning: " << target.error().message
                 << "; compiling for the CPU\n";
  }
  return *findTarget("cpu");
}

static Result<Targets> parseTargets(llvm::StringRef names) {
  Targets targets;
  for (llvm::StringRef name : llvm::split(names, ',')) {
    Result<std::string> row =
        name == "vulkan-native" ? detectGpuTarget(0, MOE_VULKAN) : name.str();
    MOE_TRY(row);
    Result<const Target *> target = findTarget(*row);
    MOE_TRY(target);
    if (!llvm::is_contained(targets, *target))
      targets.push_back(*target);
  }
  if (targets.empty())
    return findTarget("").error();
  return targets;
}

Result<Targets> Options::chooseTargets(mlir::ModuleOp module) const {
  if (target.getNumOccurrences())
    return parseTargets(target);
  const Target *own = lookUpTarget(module);
  return Targets{own ? own : detectTarget()};
}

static Result<std::pair<int64_t, int64_t>> parseExperts(llvm::StringRef text) {
  auto [low, high] = text.split(':');
  std::pair<int64_t, int64_t> range;
  if (low.getAsInteger(10, range.first) ||
      high.getAsInteger(10, range.second) || range.first < 0 ||
      range.first >= range.second)
    return makeError("--experts must be LO:HI with 0 <= LO < HI, but is '",
                     text.str(), "'");
  return range;
}

Status Options::check() const {
  if (maxTokens < 1 || maxTokens > INT32_MAX)
    return makeError("--max-tokens must be from 1 to ", INT32_MAX, ", but is ",
                     maxTokens.getValue());
  if (tuning.getNumOccurrences() && tuning.empty())
    return makeError("--tuning must name a file");
  if (!llvm::is_contained({"f32", "f16", "bf16"}, activations.getValue()))
    return makeError("--activations must be f32, f16 or bf16, but is '",
                     activations.getValue(), "'");
  if (experts.getNumOccurrences())
    MOE_TRY(parseExperts(experts));
  if (!target.getNumOccurrences())
    return {};
  Result<Targets> targets = parseTargets(target);
  MOE_TRY(targets);
  if (targets->size() > 1 && emit != Product::Artifact)
    return makeError("only an artifact holds several targets; give --emit one");
  return {};
}

static Status checkStage(const Options &options, Stage stage) {
  std::string subject = "'" + options.model +
                        (stage == Stage::Scheduled ? "' is already scheduled"
                                                   : "' is already a plan");
  if (getStage(options.emit) < stage)
    return makeError(subject,
                     ", and --emit cannot go back to an earlier stage");
  std::pair<const cl::Option *, Stage> steps[] = {
      {&options.noFuse, Stage::Fused},
      {&options.reassociate, Stage::Fused},
      {&options.remarks, Stage::Fused},
      {&options.experts, Stage::Fused},
      {&options.activations, Stage::Fused},
      {&options.plugins.getPassFlags(), Stage::Fused},
      {&options.offload, Stage::Scheduled},
      {&options.tuning, Stage::Scheduled},
      {&options.batchInvariant, Stage::Scheduled},
      {&options.matvecTokens, Stage::Scheduled},
      {&options.matvecWarps, Stage::Scheduled},
      {&options.tileHeight, Stage::Scheduled},
      {&options.gemm, Stage::Scheduled},
      {&options.plainKernels, Stage::Converted},
      {&options.workspaceLimit, Stage::Planned}};
  for (auto [flag, step] : steps)
    if (flag->getNumOccurrences() && step <= stage)
      return makeError(subject, ", so it is too late for --",
                       flag->ArgStr.str(),
                       "; leave that out, or start from an earlier stage");
  return {};
}

Result<CompileOptions> Options::getFor(mlir::ModuleOp module) {
  MOE_TRY(checkStage(*this, findStage(module)));
  std::optional<int64_t> own = getMaxTokens(module);
  if (own && maxTokens.getNumOccurrences() && maxTokens != *own)
    return makeError(
        "'", model.getValue(), "' is scheduled for up to ", *own,
        " tokens; leave --max-tokens out, or start from the fused IR");
  auto isOn = [&](Fusion fusion) {
    return !noFuse.isSet(Fusion::All) && !noFuse.isSet(fusion);
  };
  return CompileOptions{.fusion = {.route = isOn(Fusion::Route),
                                   .matmul = isOn(Fusion::Matmul),
                                   .epilogue = isOn(Fusion::Epilogue),
                                   .shared = isOn(Fusion::Shared),
                                   .combine = isOn(Fusion::Combine),
                                   .addends = isOn(Fusion::Addends),
                                   .reassociate = reassociate,
                                   .remarks = remarks},
                        .experts = experts.getNumOccurrences()
                                       ? std::optional(*parseExperts(experts))
                                       : std::nullopt,
                        .activations = activations,
                        .offload = offload,
                        .schedules = {own.value_or(maxTokens), matvecTokens,
                                      matvecWarps, tileHeight, batchInvariant,
                                      tuning, gemm},
                        .plainKernels = plainKernels,
                        .workspaceLimit = workspaceLimit};
}

} // namespace moe
