#include "gpu/Graph.h"

using namespace moe;
using gpu::Graph;

Result<std::unique_ptr<Graph>> Graph::capture(moe_device kind, int ordinal,
                                              const Enqueue &enqueue) {
  Result<const Driver *> driver = Driver::get(kind);
  MOE_TRY(driver);
  std::unique_ptr<Graph> graph(new Graph(**driver));
  MOE_TRY(graph->card.open(ordinal));
  MOE_TRY(graph->record(enqueue));
  return graph;
}

Status Graph::record(const Enqueue &enqueue) {
  const char *action = "capture a graph";
  MOE_TRY(call(action, driver.streamCreate, &stream, nonBlockingStreamFlag));
  MOE_TRY(call(action, driver.eventCreate, &start, 0));
  MOE_TRY(call(action, driver.eventCreate, &end, 0));
  MOE_TRY(
      call(action, driver.streamBeginCapture, stream, threadLocalCaptureMode));
  Status enqueued = enqueue(stream);
  Status ended = call(action, driver.streamEndCapture, stream, &graph);
  MOE_TRY(enqueued);
  MOE_TRY(ended);
  return call(action, driver.graphInstantiate, &instance, graph, 0);
}

Result<double> Graph::replay() {
  const char *action = "replay a graph";
  MOE_TRY(call(action, driver.eventRecord, start, stream));
  MOE_TRY(call(action, driver.graphLaunch, instance, stream));
  MOE_TRY(call(action, driver.eventRecord, end, stream));
  MOE_TRY(call(action, driver.streamSynchronize, stream));
  float milliseconds = 0;
  MOE_TRY(call(action, driver.eventElapsedTime, &milliseconds, start, end));
  return milliseconds * 1000.0;
}

Graph::~Graph() {
  if (instance)
    card.call(driver.graphExecDestroy, instance);
  if (graph)
    card.call(driver.graphDestroy, graph);
  for (Event *event : {start, end})
    if (event)
      card.call(driver.eventDestroy, event);
  if (stream)
    card.call(driver.streamDestroy, stream);
}
