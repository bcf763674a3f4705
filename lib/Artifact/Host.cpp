// How the CPU's code for a GPU's misses finds its weights and its ports.

#include "Validate.h"
#include "moe/Artifact/ExpertCache.h"

#include <algorithm>

using namespace moe;
using namespace moe::schema;

const Layer *moe::findLayerEntry(const Executable &executable, uint32_t index) {
  for (const Layer *layer : *executable.layers())
    if (layer->index() == index)
      return layer;
  return nullptr;
}

std::optional<uint32_t> moe::findOnGpu(const Executable &gpu,
                                       const Layer &hostLayer,
                                       uint32_t position) {
  const Weight &wanted =
      *programOf(*gpu.host(), hostLayer).weights()->Get(position);
  const Layer &layer = *findLayerEntry(gpu, hostLayer.index());
  auto firstOf = [](const Weight &weight) {
    return weight.slice() ? weight.slice()->first() : 0;
  };
  for (uint32_t i = 0; i < layer.tensors()->size(); ++i)
    if (const Weight &weight = *programOf(gpu, layer).weights()->Get(i);
        layer.tensors()->Get(i)->string_view() ==
            hostLayer.tensors()->Get(position)->string_view() &&
        !weight.packing() && !wanted.packing() &&
        weightBytes(weight) == weightBytes(wanted) &&
        firstOf(weight) == firstOf(wanted))
      return i;
  return std::nullopt;
}

std::vector<uint64_t> moe::layOutMailbox(const Program &host) {
  std::vector<uint64_t> bytes;
  for (const auto *ports : {host.inputs(), host.outputs()})
    for (const Port *port : *ports)
      bytes.push_back(evaluate(portBytes(*port), host.chunk_tokens()));
  return MailboxHeader::layOut(bytes);
}

Status moe::checkHost(const Executable &gpu) {
  const Executable &host = *gpu.host();
  if (host.code_kind() != CodeKind::SharedObject || host.host())
    return makeError("its code is not the CPU's alone");
  for (const Layer *layer : *host.layers()) {
    const Layer *own = findLayerEntry(gpu, layer->index());
    const Cache *cache = own ? programOf(gpu, *own).cache() : nullptr;
    const Program &program = programOf(host, *layer);
    if (!cache || program.outputs()->size() != 1 ||
        layOutMailbox(program).back() != cache->mailbox_bytes())
      return makeError("the ports of layer ", layer->index(),
                       " are not those of the GPU's mailbox");
    for (uint32_t i = 0; i < layer->tensors()->size(); ++i)
      if (!findOnGpu(gpu, *layer, i))
        return makeError("weight ", i, " of layer ", layer->index(),
                         " is not among the GPU's");
  }
  return {};
}
