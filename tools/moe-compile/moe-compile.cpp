// Compiles a model's expert blocks into an artifact.

#include "Options.h"
#include "moe/Dialect/Plan/Passes.h"
#include "moe/Driver/ArtifactWriter.h"
#include "moe/InitAll.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/OutputFiles.h"
#include "moe/Support/Progress.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Support/Timing.h"

using namespace moe;

static void printDiagnostic(mlir::Diagnostic &diagnostic) {
  showProgress("");
  static constexpr std::array severities{"note", "warning", "error", "remark"};
  mlir::LocationAttr location = diagnostic.getLocation();
  llvm::errs() << "moe-compile: "
               << severities[static_cast<size_t>(diagnostic.getSeverity())]
               << ": ";
  if (auto line = location.findInstanceOf<mlir::FileLineColLoc>();
      line && line.getLine() > 0)
    llvm::errs() << line.getFilename().getValue() << ':' << line.getLine()
                 << ':' << line.getColumn() << ": ";
  llvm::errs() << diagnostic << '\n';
  for (mlir::Diagnostic &note : diagnostic.getNotes())
    printDiagnostic(note);
}

static Result<std::string> makeArtifact(mlir::ModuleOp module,
                                        CompileOptions options,
                                        const Targets &targets) {
  ArtifactWriter writer(module);
  for (const Target *target : targets) {
    options.target = target->name;
    mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
    if (failed(
            compile(*copy, Stage::Emitted, options, /*showsProgress=*/true)) ||
        failed(writer.add(*copy)))
      return targets.size() == 1
                 ? Error{}
                 : makeError("cannot compile for ", target->name);
    // Fusion is the same for every target.
    options.fusion.remarks = false;
  }
  if (failed(writer.addSettings(module)))
    return Error{};
  auto file = writer.seal();
  if (failed(file))
    return Error{};
  return std::string(file->begin(), file->end());
}

static Result<std::string> makeText(mlir::ModuleOp module, Product product,
                                    CompileOptions options,
                                    const Target &target) {
  options.target = target.name;
  if (failed(
          compile(module, getStage(product), options, /*showsProgress=*/true)))
    return Error{};
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (product == Product::Lifetimes)
    plan::exportLifetimes(module, stream);
  else
    module.print(stream);
  return text;
}

/// An error without a message is one that a diagnostic has already reported.
static Status run(Options &options) {
  MOE_TRY(options.check());
  if (options.emit == Product::Artifact && !options.output.getNumOccurrences())
    return makeError("an artifact needs a file; give -o FILE");
  MOE_TRY(claimOutput(options.output));
  MOE_TRY(claimInput(options.model));
  MOE_TRY(claimInput(options.tuning));

  mlir::DialectRegistry registry;
  registerAllDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  showProgress("Reading the model");
  ImportOptions import = options.import.get();
  import.allowsPlans = true;
  auto module = loadModule(context, options.model, import);
  MOE_TRY(module);
  Result<CompileOptions> compileOptions = options.getFor(**module);
  MOE_TRY(compileOptions);
  Result<Targets> targets = options.chooseTargets(**module);
  MOE_TRY(targets);
  mlir::ScopedDiagnosticHandler handler(&context, printDiagnostic);
  MOE_TRY(options.plugins.runBeforeFusion(**module));
  Result<std::string> contents =
      options.emit == Product::Artifact
          ? makeArtifact(**module, *compileOptions, *targets)
          : makeText(**module, options.emit, *compileOptions,
                     *targets->front());
  showProgress("");
  MOE_TRY(contents);
  return writeFileAtomically(options.output, *contents);
}

int main(int argc, char **argv) {
  registerAllPasses();
  Options options;
  llvm::cl::HideUnrelatedOptions(options.category);
  mlir::registerAsmPrinterCLOptions();
  mlir::registerPassManagerCLOptions();
  mlir::registerDefaultTimingManagerCLOptions();
  return runLlvmTool(argc, argv, "moe-compile",
                     "Compiles a model's expert blocks into an artifact\n",
                     [&] { return run(options); });
}
