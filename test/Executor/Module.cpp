#include "Module.h"

#include "HostCode.h"
#include "Retarget.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/SourceMgr.h"

#include <map>

using namespace llvm;

namespace moe::executor {
namespace {

/// The block size that the kernel was compiled for, if it names one.
std::optional<unsigned> threadsOf(const Function &kernel) {
  if (MDNode *size = kernel.getMetadata("reqd_work_group_size"))
    return mdconst::extract<ConstantInt>(size->getOperand(0))->getZExtValue();
  StringRef most = kernel.getFnAttribute("nvvm.maxntid").getValueAsString();
  unsigned threads = 0;
  return most.consumeInteger(10, threads) ? std::nullopt
                                          : std::optional(threads);
}

class HostKernel final : public Kernel {
public:
  HostKernel(const Function &source, HostCode &code,
             const StringMap<void *> &tables)
      : source(source), name(source.getName()), code(code), tables(tables) {}

  Result<Launch> prepare(unsigned blocks, unsigned threads,
                         unsigned sharedBytes, void **parameters) override {
    if (unsigned wanted = threadsOf(source).value_or(threads);
        wanted != threads)
      return makeError(name, ": launched with ", threads,
                       " threads, and compiled for ", wanted);
    if (Status compiled = compileOnce(); !compiled)
      return makeError(name, ": ", compiled.error().message);
    Launch launch{reinterpret_cast<decltype(Launch::entry)>(entry),
                  std::vector<uint64_t>(source.arg_size()), blocks, threads,
                  sharedBytes};
    for (auto [index, parameter] : enumerate(source.args())) {
      Type *inner = parameter.getParamByValType();
      uint64_t bytes = source.getDataLayout().getTypeStoreSize(
          inner ? inner : parameter.getType());
      void *target = &launch.arguments[index];
      if (inner) {
        target = launch.structs.emplace_back(new char[bytes]).get();
        launch.arguments[index] = reinterpret_cast<uintptr_t>(target);
      } else if (bytes > sizeof(uint64_t)) {
        return makeError(name, ": parameter ", index, " is no scalar");
      }
      std::memcpy(target, parameters[index], bytes);
    }
    return launch;
  }

  Status run(Machine &machine, const Launch &launch) const override {
    std::optional<Fault> fault = machine.run(launch);
    if (!fault)
      return {};
    if (fault->sites.empty())
      return makeError(name, ": ", fault->message);
    std::string lines;
    for (Site site : fault->sites)
      lines += "\n" + quote(site);
    return makeError(name, ", block ", fault->block, ", thread ", fault->thread,
                     ": ", fault->message, lines);
  }

private:
  Status compileOnce() {
    if (entry)
      return {};
    Result<std::unique_ptr<llvm::Module>> module = retarget(source);
    MOE_TRY(module);
    Result<void *> address = code.load(**module, tables);
    MOE_TRY(address);
    entry = *address;
    return {};
  }

  std::string quote(Site site) const {
    if (site == kernelEnd)
      return "  (the kernel's end)";
    std::string text;
    raw_string_ostream(text) << *std::next(inst_begin(source), site);
    return text;
  }

  const Function &source;
  std::string name;
  HostCode &code;
  const StringMap<void *> &tables;
  void *entry = nullptr;
};

class HostModule final : public Module {
public:
  explicit HostModule(std::string cacheFolder) : code(std::move(cacheFolder)) {}
  ~HostModule() override {
    for (const auto &table : tables)
      GlobalMemory::get().release(table.second);
  }

  Status read(std::string_view ir) {
    SMDiagnostic problem;
    source = parseAssemblyString(std::string(ir), problem, context);
    if (!source)
      return makeError("line ", problem.getLineNo(), ": ",
                       problem.getMessage().str());
    for (const GlobalVariable &global : source->globals())
      if (global.hasInitializer())
        MOE_TRY(placeTable(global));
    return {};
  }

  Kernel *findKernel(const std::string &name) override {
    const Function *function = source->getFunction(name);
    if (!function || !function->hasKernelCallingConv())
      return nullptr;
    return &kernels.try_emplace(name, *function, code, tables).first->second;
  }

private:
  /// An allocation of its own gives a table bounds.
  Status placeTable(const GlobalVariable &global) {
    auto *entries = dyn_cast<ConstantDataSequential>(global.getInitializer());
    if (!entries || !global.isConstant())
      return makeError(global.getName().str(), " is no constant table");
    StringRef bytes = entries->getRawDataValues();
    void *memory = GlobalMemory::get().allocate(bytes.size());
    if (!memory)
      return makeError("no memory is left for ", global.getName().str());
    tables[global.getName()] = std::memcpy(memory, bytes.data(), bytes.size());
    return {};
  }

  LLVMContext context;
  std::unique_ptr<llvm::Module> source;
  HostCode code;
  StringMap<void *> tables;
  std::map<std::string, HostKernel> kernels;
};

} // namespace

Result<std::unique_ptr<Module>> Module::parse(std::string_view ir,
                                              std::string cacheFolder) {
  auto module = std::make_unique<HostModule>(std::move(cacheFolder));
  MOE_TRY(module->read(ir));
  return std::unique_ptr<Module>(std::move(module));
}

} // namespace moe::executor
