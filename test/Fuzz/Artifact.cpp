// The input is a .moe file. It is read as it is, and again with its length and
// checksum repaired, which a mutation would otherwise never get past.

#include "moe/Artifact/Artifact.h"

#include "Fuzzer.h"

#include <cstring>
#include <zlib.h>

namespace moe::fuzz {

static void checkLaunch(const schema::Executable &executable,
                        const schema::Program &program,
                        const schema::Variant &variant,
                        const schema::Launch &launch, uint32_t tokens) {
  require(launch.kernel() < executable.kernels()->size());
  const schema::Kernel &kernel = *executable.kernels()->Get(launch.kernel());
  require(kernel.operand_count() == launch.operands()->size());
  require(evaluate(*launch.grid(), tokens) <= INT32_MAX);
  const uint32_t counts[] = {
      program.inputs()->size(), program.outputs()->size(),
      program.weights()->size(), variant.regions()->size()};
  for (const schema::Operand *operand : *launch.operands())
    require(operand->index() < counts[size_t(operand->space())]);
}

static void checkProgram(const schema::Executable &executable,
                         const schema::Program &program) {
  for (const auto *ports : {program.inputs(), program.outputs()})
    for (const schema::Port *port : *ports)
      require(*typeName(port->type()) &&
              evaluate(portBytes(*port), program.chunk_tokens()) <= INT64_MAX);
  for (const schema::Weight *weight : *program.weights()) {
    require(weightBytes(*weight) > 0 && weightBytes(*weight) <= INT64_MAX);
    if (const schema::Packing *packing = weight->packing())
      require(weightBytes(*weight) % packing->slabs() == 0 &&
              packing->kernel() < executable.kernels()->size());
    if (const schema::Slice *slice = weight->slice())
      require(weight->shape()->size() > 0 &&
              weight->shape()->Get(0) + slice->first() <= slice->experts());
  }
  for (uint32_t tokens :
       {1U, program.chunk_tokens() / 2 + 1, program.chunk_tokens()}) {
    const schema::Variant &variant = variantFor(program, tokens);
    uint64_t workspace = workspaceBytes(program, tokens);
    for (const schema::Region *region : *variant.regions()) {
      uint64_t offset = evaluate(*region->offset(), tokens);
      require(offset <= workspace &&
              evaluate(*region->size(), tokens) <= workspace - offset);
    }
    for (const schema::Launch *launch : *variant.launches())
      checkLaunch(executable, program, variant, *launch, tokens);
  }
}

static Status exerciseFile(std::span<const uint8_t> file) {
  Result<Artifact> artifact = Artifact::open(file);
  MOE_TRY(artifact);
  // This reads every field.
  std::unique_ptr<schema::ArtifactT> unpacked((*artifact)->UnPack());
  for (const schema::Executable *executable : *(*artifact)->executables()) {
    const auto &programs = *executable->programs();
    for (const schema::Program *program : programs)
      checkProgram(*executable, *program);
    for (const schema::Layer *layer : *executable->layers())
      require(layer->program() < programs.size() &&
              layer->tensors()->size() ==
                  programs[layer->program()]->weights()->size());
  }
  return {};
}

Status exercise(std::string_view input) {
  constexpr size_t checksumAt = 12, lengthAt = 16, payloadAt = 24;
  std::vector<uint8_t> file(input.begin(), input.end());
  Status status = exerciseFile(file);
  if (status || file.size() < payloadAt)
    return status;
  uint64_t length = file.size() - payloadAt;
  uint32_t checksum = crc32_z(0, file.data() + payloadAt, length);
  std::memcpy(&file[checksumAt], &checksum, sizeof checksum);
  std::memcpy(&file[lengthAt], &length, sizeof length);
  return exerciseFile(file);
}

} // namespace moe::fuzz
