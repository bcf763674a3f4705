// An artifact's executables must be the same layers to a caller, who learns of
// them before one is chosen.

#include "Validate.h"
#include "moe/Support/Shape.h"

#include <algorithm>
#include <set>

using namespace moe;
using namespace moe::schema;

static std::string describe(const flatbuffers::String &name,
                            std::string_view type,
                            const flatbuffers::Vector<int64_t> &shape) {
  return name.str() + " " + std::string(type) + " " +
         formatShape({shape.data(), shape.size()});
}

/// A target may read the weights in any order, and one in several forms.
static std::set<std::string> describe(const Executable &executable,
                                      const Layer &layer) {
  const Program &program = programOf(executable, layer);
  std::set<std::string> parts;
  for (auto [role, ports] :
       {std::pair{"input ", program.inputs()}, {"output ", program.outputs()}})
    for (uint32_t i = 0; i < ports->size(); ++i) {
      const Port &port = *ports->Get(i);
      parts.insert(
          role + std::to_string(i) + ", " +
          describe(*port.name(), typeName(port.type()), *port.shape()));
    }
  for (uint32_t i = 0; i < program.weights()->size(); ++i) {
    const Weight &weight = *program.weights()->Get(i);
    std::string part =
        "weight " + describe(*layer.tensors()->Get(i),
                             weight.format()->string_view(), *weight.shape());
    if (const Slice *slice = weight.slice())
      part += " from expert " + std::to_string(slice->first()) + " of " +
              std::to_string(slice->experts());
    parts.insert(part);
  }
  return parts;
}

Status moe::checkAgreement(const Executable &first, const Executable &other) {
  if (!std::equal(first.layers()->begin(), first.layers()->end(),
                  other.layers()->begin(), other.layers()->end(),
                  [](const Layer *a, const Layer *b) {
                    return a->index() == b->index();
                  }))
    return makeError("its layers are not those of executable 0");
  for (uint32_t i = 0; i < first.layers()->size(); ++i) {
    std::vector<std::string> differences;
    std::ranges::set_symmetric_difference(
        describe(first, *first.layers()->Get(i)),
        describe(other, *other.layers()->Get(i)),
        std::back_inserter(differences));
    if (!differences.empty())
      return makeError("its layer ", first.layers()->Get(i)->index(),
                       " and that of executable 0 differ in ", differences[0]);
  }
  return {};
}
