// lld for ELF objects, with none of LLVM's back ends: only bitcode needs them.

#include "lld/Common/Driver.h"

LLD_HAS_DRIVER(elf)

#define MOE_OMIT(part)                                                         \
  extern "C" void LLVMInitialize##part() {}
#define LLVM_TARGET(name)                                                      \
  MOE_OMIT(name##Target) MOE_OMIT(name##TargetInfo) MOE_OMIT(name##TargetMC)
#include "llvm/Config/Targets.def"
#define LLVM_ASM_PARSER(name) MOE_OMIT(name##AsmParser)
#include "llvm/Config/AsmParsers.def"
#define LLVM_ASM_PRINTER(name) MOE_OMIT(name##AsmPrinter)
#include "llvm/Config/AsmPrinters.def"

int main(int argc, char **argv) {
  return lld::lldMain({argv, argv + argc}, llvm::outs(), llvm::errs(),
                      {{lld::Gnu, &lld::elf::link}})
      .retCode;
}
