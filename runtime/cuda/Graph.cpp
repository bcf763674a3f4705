#include "cuda/Graph.h"

using namespace moe;
using cuda::Graph;

Result<std::unique_ptr<Graph>> Graph::capture(int ordinal,
                                              const Enqueue &enqueue) {
  MOE_TRY(Api::get());
  std::unique_ptr<Graph> graph(new Graph(*Api::get()));
  MOE_TRY(graph->context.retain(ordinal));
  MOE_TRY(graph->record(enqueue));
  return graph;
}

Status Graph::record(const Enqueue &enqueue) {
  const char *action = "capture a CUDA graph";
  MOE_TRY(call(action, api.streamCreate, &stream, nonBlockingStreamFlag));
  MOE_TRY(call(action, api.eventCreate, &start, 0));
  MOE_TRY(call(action, api.eventCreate, &end, 0));
  MOE_TRY(call(action, api.streamBeginCapture, stream, threadLocalCaptureMode));
  Status enqueued = enqueue(stream);
  Status ended = call(action, api.streamEndCapture, stream, &graph);
  MOE_TRY(enqueued);
  MOE_TRY(ended);
  return call(action, api.graphInstantiate, &instance, graph, 0);
}

Result<double> Graph::replay() {
  const char *action = "replay a CUDA graph";
  MOE_TRY(call(action, api.eventRecord, start, stream));
  MOE_TRY(call(action, api.graphLaunch, instance, stream));
  MOE_TRY(call(action, api.eventRecord, end, stream));
  MOE_TRY(call(action, api.streamSynchronize, stream));
  float milliseconds = 0;
  MOE_TRY(call(action, api.eventElapsedTime, &milliseconds, start, end));
  return milliseconds * 1000.0;
}

Graph::~Graph() {
  if (instance)
    context.call(api.graphExecDestroy, instance);
  if (graph)
    context.call(api.graphDestroy, graph);
  for (CUevent_st *event : {start, end})
    if (event)
      context.call(api.eventDestroy, event);
  if (stream)
    context.call(api.streamDestroy, stream);
}
