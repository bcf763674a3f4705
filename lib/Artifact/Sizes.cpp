#include "moe/Artifact/Artifact.h"
#include "moe/Format/Format.h"

#include <algorithm>
#include <array>

using namespace moe;

const char *moe::typeName(schema::ElementType type) {
  constexpr std::array names = {"f32", "i32", "f16", "bf16"};
  static_assert(names.size() == size_t(schema::ElementType::MAX) + 1);
  return names[size_t(type)];
}

uint64_t moe::elementBytes(schema::ElementType type) {
  using enum schema::ElementType;
  return type == F16 || type == BF16 ? 2 : 4;
}

schema::Affine moe::portBytes(const schema::Port &port) {
  uint64_t bytes = elementBytes(port.type());
  bool perToken = false;
  for (int64_t extent : *port.shape()) {
    if (extent < 0)
      perToken = true;
    else
      bytes *= extent;
  }
  return perToken ? schema::Affine(0, bytes) : schema::Affine(bytes, 0);
}

const Format *moe::storageFormat(const schema::Weight &weight) {
  std::string_view name = weight.format()->string_view();
  return findFormat(name == "i32" ? "f32" : name);
}

uint64_t moe::weightBytes(const schema::Weight &weight) {
  int64_t elements = 1;
  for (int64_t extent : *weight.shape())
    elements *= extent;
  return storageFormat(weight)->rowBytes(elements);
}

uint64_t moe::loadedBytes(const schema::Weight &weight) {
  const schema::Packing *packing = weight.packing();
  return packing ? packing->slabs() * packing->packed_slab_bytes()
                 : weightBytes(weight);
}

const schema::Weight *moe::findOffloaded(const schema::Program &program) {
  for (const schema::Weight *weight : *program.weights())
    if (weight->offloaded())
      return weight;
  return nullptr;
}

uint64_t moe::offloadedExpertBytes(const schema::Program &program) {
  uint64_t bytes = 0;
  for (const schema::Weight *weight : *program.weights())
    if (weight->offloaded())
      bytes += weightBytes(*weight) / weight->shape()->Get(0);
  return bytes;
}

uint64_t moe::workspaceBytes(const schema::Program &program, uint32_t tokens) {
  return evaluate(*program.workspace(),
                  std::min(tokens, program.chunk_tokens()));
}

uint64_t moe::workspaceBytes(const schema::Executable &executable,
                             uint32_t tokens) {
  uint64_t bytes = 0;
  for (const schema::Program *program : *executable.programs())
    bytes = std::max(bytes, workspaceBytes(*program, tokens));
  return bytes;
}

const schema::Variant &moe::variantFor(const schema::Program &program,
                                       uint32_t tokens) {
  uint32_t index = 0;
  while (program.variants()->Get(index)->max_tokens() < tokens)
    ++index;
  return *program.variants()->Get(index);
}
