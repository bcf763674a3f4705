#include "moe/Driver/Pipelines.h"

#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Dialect/Plan/Passes.h"
#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/Support/Progress.h"

#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;

namespace moe {

Stage findStage(ModuleOp module) {
  auto programs = module.getOps<plan::ProgramOp>();
  if (programs.empty())
    return getMaxTokens(module) ? Stage::Scheduled : Stage::Imported;
  bool isPlanned = llvm::all_of(programs, [](plan::ProgramOp program) {
    return program.getWorkspaceAttr() != nullptr;
  });
  return isPlanned ? Stage::Planned : Stage::Converted;
}

static void addFusion(OpPassManager &passes, const CompileOptions &options) {
  buildFusePipeline(passes, options.fusion);
  if (options.experts)
    passes.addNestedPass<func::FuncOp>(createSliceExpertsPass(
        {options.experts->first, options.experts->second}));
  if (options.activations != "f32")
    passes.addNestedPass<func::FuncOp>(
        createSetActivationsPass({options.activations}));
}

static void addScheduling(OpPassManager &passes,
                          const CompileOptions &options) {
  passes.addPass(createSetTargetPass({options.target}));
  if (options.offload)
    passes.addPass(
        createOffloadExpertsPass({options.schedules.batchInvariant}));
  passes.addPass(createAssignLayoutsPass());
  passes.addPass(createAssignSchedulesPass(options.schedules));
  passes.addPass(createAssignEncodingsPass());
}

static void addStages(OpPassManager &passes, Stage from, Stage to,
                      const CompileOptions &options) {
  auto reaches = [&](Stage stage) { return from < stage && stage <= to; };
  auto reachesOrChecks = [&](Stage stage) {
    return from <= stage && stage <= to;
  };
  if (reaches(Stage::Fused))
    addFusion(passes, options);
  if (reachesOrChecks(Stage::Scheduled))
    addScheduling(passes, options);
  else if (from > Stage::Scheduled && !options.target.empty())
    passes.addPass(createSetTargetPass({options.target}));
  if (reaches(Stage::Converted))
    passes.addPass(createConvertMoeToPlanPass({options.plainKernels}));
  if (reaches(Stage::Planned)) {
    passes.addPass(createMergeLaunchesPass());
    passes.addPass(
        plan::createPlanWorkspacePass({.limit = options.workspaceLimit}));
  }
  if (reachesOrChecks(Stage::Planned))
    passes.addPass(plan::createVerifyPlanPass());
  if (reaches(Stage::Emitted)) {
    passes.addPass(createLowerKernelsPass());
    passes.addPass(createEmitCodePass());
  }
}

void buildPipeline(OpPassManager &passes, Stage from, Stage to,
                   const CompileOptions &options) {
  addStages(passes, from, to, options);
  if (to >= Stage::Converted)
    passes.addPass(createCompileHostPass({to}));
}

#define GEN_PASS_DEF_COMPILEHOSTPASS
#include "moe/Driver/Passes.h.inc"

namespace {

#define GEN_PASS_REGISTRATION
#include "moe/Driver/Passes.h.inc"

struct CompileHost : impl::CompileHostPassBase<CompileHost> {
  using Base::Base;

  OpPassManager getPipeline(Stage from) const {
    OpPassManager passes(ModuleOp::getOperationName());
    addStages(passes, from, stage, {});
    return passes;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    getPipeline(Stage::Scheduled).getDependentDialects(registry);
  }

  void runOnOperation() override {
    auto host = getOperation().lookupSymbol<ModuleOp>(plan::hostModuleName);
    if (!host)
      return markAllAnalysesPreserved();
    OpPassManager passes = getPipeline(findStage(host));
    if (failed(runPipeline(passes, host)))
      signalPassFailure();
  }
};

struct ProgressLine : PassInstrumentation {
  void runBeforePass(Pass *pass, Operation *op) override {
    if (const Target *target = lookUpTarget(op);
        target && !pass->getDescription().empty())
      showProgress((Twine(target->name) + ": " + pass->getDescription()).str());
  }
};

template <typename Derived>
struct ScheduleFlags : PassPipelineOptions<Derived> {
  template <typename T>
  using Option = typename PassPipelineOptions<Derived>::template Option<T>;
  using Help = llvm::cl::desc;

  Option<std::string> target{*this, "target", Help("See --moe-set-target")};
  Option<bool> offload{*this, "offload", Help("Run --moe-offload-experts")};
  static constexpr StringLiteral help = "See --moe-assign-schedules";
  Option<int64_t> maxTokens{*this, "max-tokens", Help(help)};
  Option<int64_t> matvecTokens{*this, "matvec-tokens", Help(help)};
  Option<int64_t> matvecWarps{*this, "matvec-warps", Help(help)};
  Option<int64_t> tileHeight{*this, "tile-height", Help(help)};
  Option<bool> batchInvariant{*this, "batch-invariant", Help(help)};
  Option<std::string> tuning{*this, "tuning", Help(help)};
  Option<std::string> gemm{*this, "gemm", Help(help)};

  CompileOptions get() const {
    return {.target = target,
            .offload = offload,
            .schedules = {maxTokens, matvecTokens, matvecWarps, tileHeight,
                          batchInvariant, tuning, gemm}};
  }
};

struct SchedulingFlags : ScheduleFlags<SchedulingFlags> {};

struct ConversionFlags : ScheduleFlags<ConversionFlags> {
  Option<bool> plainKernels{*this, "plain-kernels",
                            Help("See --convert-moe-to-plan")};

  CompileOptions get() const {
    CompileOptions options = ScheduleFlags::get();
    options.plainKernels = plainKernels;
    return options;
  }
};

struct MemoryFlags : PassPipelineOptions<MemoryFlags> {
  Option<int64_t> limit{*this, "limit", llvm::cl::desc("See --plan-workspace"),
                        llvm::cl::init(INT64_MAX)};

  CompileOptions get() const { return {.workspaceLimit = limit}; }
};

struct NoFlags : PassPipelineOptions<NoFlags> {
  static CompileOptions get() { return {}; }
};

template <typename Flags>
void registerPipeline(StringRef name, StringRef help, Stage from, Stage to) {
  PassPipelineRegistration<Flags>(
      name, help, [=](OpPassManager &passes, const Flags &flags) {
        buildPipeline(passes, from, to, flags.get());
      });
}

} // namespace

LogicalResult compile(ModuleOp module, Stage to, const CompileOptions &options,
                      bool showsProgress) {
  PassManager passes(module->getName());
  buildPipeline(passes, findStage(module), to, options);
  if (succeeded(applyPassManagerCLOptions(passes)))
    applyDefaultTimingPassManagerCLOptions(passes);
  if (showsProgress)
    passes.addInstrumentation(std::make_unique<ProgressLine>());
  return passes.run(module);
}

void registerCompilePipelines() {
  registerDriverPasses();
  registerPipeline<SchedulingFlags>(
      "moe-schedule",
      "Set the target, then assign layouts, schedules and encodings",
      Stage::Fused, Stage::Scheduled);
  registerPipeline<ConversionFlags>(
      "moe-to-plan", "Run --moe-schedule, then --convert-moe-to-plan",
      Stage::Fused, Stage::Converted);
  registerPipeline<MemoryFlags>(
      "plan-memory", "Merge launches, then plan the workspace and verify it",
      Stage::Converted, Stage::Planned);
  registerPipeline<NoFlags>(
      "plan-to-code", "Verify the plan, then lower its kernels to machine code",
      Stage::Planned, Stage::Emitted);
}

} // namespace moe
