#include "HostCode.h"

#include "Instructions.h"
#include "Retarget.h"
#include "Rounding.h"

#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace moe::executor {

static orc::JITTargetMachineBuilder describeHost() {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder host{Triple("x86_64-unknown-linux-gnu")};
  // Not the host's own CPU: AVX-512 rounds to bf16 without subnormals.
  host.setCPU("x86-64-v3");
  host.setRelocationModel(Reloc::PIC_);
  host.setCodeModel(CodeModel::Small);
  host.setCodeGenOptLevel(CodeGenOptLevel::None);
  host.getOptions().AllowFPOpFusion = FPOpFusion::Strict;
  host.getOptions().TrapUnreachable = true;
  return host;
}

Expected<std::unique_ptr<MemoryBuffer>>
HostCode::compile(llvm::Module &module) const {
  module.setTargetTriple(generator->getTargetTriple());
  module.setDataLayout(generator->createDataLayout());
  if (cacheFolder.empty())
    return orc::SimpleCompiler(*generator)(module);

  std::string bitcode;
  raw_string_ostream stream(bitcode);
  WriteBitcodeToFile(module, stream);
  std::string path =
      formatv("{0}/host-{1:x-16}.o", cacheFolder, xxh3_64bits(bitcode));
  if (auto cached = MemoryBuffer::getFile(path))
    return std::move(*cached);
  auto object = orc::SimpleCompiler(*generator)(module);
  // A folder that cannot be written only costs time.
  if (object)
    consumeError(writeToOutput(path, [&](raw_ostream &file) {
      file << (*object)->getBuffer();
      return llvm::Error::success();
    }));
  return object;
}

Expected<void *> HostCode::link(llvm::Module &module,
                                const StringMap<void *> &tables) {
  if (!jit) {
    orc::JITTargetMachineBuilder host = describeHost();
    if (llvm::Error problem = host.createTargetMachine().moveInto(generator))
      return problem;
    if (llvm::Error problem = orc::LLJITBuilder()
                                  .setJITTargetMachineBuilder(host)
                                  .setPlatformSetUp(orc::setUpInactivePlatform)
                                  .create()
                                  .moveInto(jit))
      return problem;
  }

  orc::SymbolMap symbols;
  auto define = [&](StringRef name, auto *address) {
    symbols[jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                           JITSymbolFlags::Exported};
  };
  define("__truncsfbf2", roundFloatToBf16);
  define("__truncdfbf2", roundDoubleToBf16);
  define("__truncdfhf2", roundDoubleToF16);
  for (const auto &table : tables)
    define(table.first(), table.second);
  for (const Function &function : module)
    if (StringRef name = function.getName();
        name.consume_front(instructionPrefix))
      define(function.getName(), findInstruction(name)->function);

  auto object = compile(module);
  if (!object)
    return object.takeError();
  auto library = jit->createJITDylib("kernel" + std::to_string(loaded++));
  if (!library)
    return library.takeError();
  if (llvm::Error problem = library->define(orc::absoluteSymbols(symbols)))
    return problem;
  if (llvm::Error problem = jit->addObjectFile(*library, std::move(*object)))
    return problem;
  auto entry = jit->lookup(*library, entryName);
  if (!entry)
    return entry.takeError();
  return entry->toPtr<void *>();
}

Result<void *> HostCode::load(llvm::Module &module,
                              const StringMap<void *> &tables) {
  Expected<void *> entry = link(module, tables);
  if (!entry)
    return makeError(toString(entry.takeError()));
  return *entry;
}

} // namespace moe::executor
