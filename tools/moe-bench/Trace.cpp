#include "Trace.h"

#include "core/CacheShape.h"
#include "moe/Support/Npy.h"
#include "moe/Support/Shape.h"

using namespace moe;
using bench::Trace;

constexpr int64_t mostLayers = 4096;

Result<Trace> Trace::read(const std::string &path,
                          const schema::Executable &executable) {
  auto array = readNpy<int32_t>(path);
  MOE_TRY(array);
  const std::vector<int64_t> &shape = array->shape;
  if (shape.size() != 3 || array->values.empty() || shape[0] > INT32_MAX ||
      shape[1] > mostLayers || shape[2] > INT32_MAX)
    return makeError(path, ": its shape is ", formatShape(shape),
                     ", but a trace is [tokens, layers, k], with at least one "
                     "of each and at most ",
                     mostLayers, " layers");
  Trace trace;
  trace.tokens = shape[0];
  trace.layers = shape[1];
  trace.slots = shape[2];
  trace.ids = std::move(array->values);

  for (uint32_t layer = 0; layer < trace.layers; ++layer) {
    const schema::Weight *weight = findOffloaded(programOf(executable, layer));
    if (!weight)
      return makeError("the artifact has no cache of experts to replay a trace "
                       "on; compile with --offload");
    int64_t experts =
        weight->slice() ? weight->slice()->experts() : weight->shape()->Get(0);
    for (uint32_t token = 0; token < trace.tokens; ++token)
      for (int32_t id : trace.at(token, layer))
        if (id < -1 || id >= experts)
          return makeError(path, ": token ", token, " has expert ", id,
                           " in layer ", layer, ", but the artifact has ",
                           experts, "; give it a trace of the same model");
  }
  return trace;
}
