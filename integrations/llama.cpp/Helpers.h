// llama.cpp's CPU threads compute the misses that a GPU leaves to the CPU. They
// spin after each graph of their own, so a second pool would compete with them.

#ifndef MOE_LLAMA_CPP_HELPERS_H
#define MOE_LLAMA_CPP_HELPERS_H

#include "Nodes.h"
#include "Team.h"

namespace moe::ggml {

class Helpers {
public:
  /// Gives ggml's status.
  using Enqueue = std::function<Result<int>()>;

  /// llama.cpp sets its threads before each graph, on the thread that runs it.
  static void noteCpu(Backend *cpu);

  Helpers();
  /// Calls `enqueue` on this thread, and helps until the stream's work is done.
  Result<int> run(moe_context *context, void *stream, const Enqueue &enqueue);

private:
  Team::Job job;
  Nodes nodes;
  Graph *graph;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_HELPERS_H
