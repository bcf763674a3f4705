// Writes out an artifact's code and the PTX beside it, and lists how the
// runtime launches each kernel.

#include "moe/Artifact/Ptx.h"
#include "moe/Support/MappedFile.h"
#include "moe/Support/OutputFiles.h"

#include <iostream>

using namespace moe;

static Status run(const std::vector<std::string> &arguments) {
  if (arguments.size() != 2 && arguments.size() != 3)
    return makeError("usage: moe-test-extract model.moe code.bin [kept.ptx]");
  Result<MappedFile> file = MappedFile::open(arguments[0]);
  MOE_TRY(file);
  Result<Artifact> artifact = Artifact::open(file->bytes());
  MOE_TRY(artifact);
  const schema::Executable &executable = *(*artifact)->executables()->Get(0);
  for (const schema::Kernel *kernel : *executable.kernels()) {
    std::cout << kernel->name()->str() << ' ' << kernel->operand_count() << ' '
              << kernel->threads() << ' ' << kernel->shared_bytes() << ' '
              << kernel->awaits_predecessor();
    if (kernel->tensor_maps())
      for (const schema::TensorMap *map : *kernel->tensor_maps())
        std::cout << ' ' << map->operand();
    std::cout << '\n';
  }
  if (arguments.size() == 3) {
    Result<std::string> ptx = executable.ptx() ? readKeptPtx(executable)
                                               : makeError("no PTX is kept");
    MOE_TRY(ptx);
    MOE_TRY(writeFileAtomically(arguments[2], *ptx));
  }
  std::string code(executable.code()->begin(), executable.code()->end());
  return writeFileAtomically(arguments[1], code);
}

int main(int argc, char **argv) {
  Status status = run({argv + 1, argv + argc});
  if (!status)
    std::cerr << status.error().message << '\n';
  return status ? 0 : 1;
}
