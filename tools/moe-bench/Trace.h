#ifndef MOE_TOOLS_BENCH_TRACE_H
#define MOE_TOOLS_BENCH_TRACE_H

#include "moe/Artifact/Artifact.h"

namespace moe::bench {

/// The experts that a model chose, token by token.
class Trace {
public:
  /// Reads integers of shape [tokens, layers, k], in which -1 is an empty slot.
  static Result<Trace> read(const std::string &path,
                            const schema::Executable &executable);

  /// The artifact's layers take those of the trace in turn.
  static const schema::Layer &entryOf(const schema::Executable &executable,
                                      uint32_t layer) {
    return *executable.layers()->Get(layer % executable.layers()->size());
  }
  static const schema::Program &programOf(const schema::Executable &executable,
                                          uint32_t layer) {
    return moe::programOf(executable, entryOf(executable, layer));
  }

  std::span<const int32_t> at(uint32_t token, uint32_t layer) const {
    return std::span(ids).subspan((uint64_t(token) * layers + layer) * slots,
                                  slots);
  }

  uint32_t tokens = 0;
  uint32_t layers = 0;
  uint32_t slots = 0;

private:
  std::vector<int32_t> ids;
};

} // namespace moe::bench

#endif // MOE_TOOLS_BENCH_TRACE_H
