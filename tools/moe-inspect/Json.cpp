#include "Report.h"

#include <nlohmann/json.hpp>

using namespace moe;
using Json = nlohmann::ordered_json;

static Json describeTensor(const std::string &name, const std::string &type,
                           const flatbuffers::Vector<int64_t> &shape) {
  return {{"name", name},
          {"type", type},
          {"shape", std::vector<int64_t>(shape.begin(), shape.end())}};
}

static Json describePorts(
    const flatbuffers::Vector<flatbuffers::Offset<schema::Port>> &ports) {
  Json list = Json::array();
  for (const schema::Port *port : ports)
    list.push_back(describeTensor(port->name()->str(), typeName(port->type()),
                                  *port->shape()));
  return list;
}

/// Only the routed experts are stacks of matrices.
static uint64_t countExpertBytes(const schema::Program &program) {
  uint64_t bytes = 0;
  for (const schema::Weight *weight : *program.weights())
    if (weight->shape()->size() == 3)
      bytes += loadedBytes(*weight);
  return bytes;
}

std::string moe::formatJson(const Report &report) {
  const schema::Program &program = *report.program;
  Json targets = Json::array();
  for (const schema::Executable *executable : *report.artifact->executables())
    targets.push_back(executable->target()->str());
  Json layers = Json::array();
  for (const schema::Layer *layer : *report.executable->layers())
    layers.push_back(layer->index());
  Json weights = Json::array();
  for (const schema::Weight *weight : *program.weights()) {
    weights.push_back(
        describeTensor(report.layer->tensors()->Get(weights.size())->str(),
                       weight->format()->str(), *weight->shape()));
    weights.back()["packed"] = weight->packing() != nullptr;
    weights.back()["offloaded"] = weight->offloaded();
    weights.back()["column_major"] = weight->column_major();
    weights.back()["turned"] = weight->turned();
  }
  Json regions = Json::array();
  for (const Report::Region &region : report.regions)
    regions.push_back({{"name", region.name},
                       {"offset", region.offset},
                       {"bytes", region.bytes},
                       {"first_launch", region.firstLaunch},
                       {"last_launch", region.lastLaunch}});
  Json launches = Json::array();
  for (const Report::Launch &launch : report.launches)
    launches.push_back({{"kernel", launch.kernel->name()->str()},
                        {"blocks", launch.blocks},
                        {"threads", launch.kernel->threads()},
                        {"shared_bytes", launch.kernel->shared_bytes()},
                        {"reads", launch.reads},
                        {"writes", launch.writes},
                        {"scratch", launch.scratch}});

  Json root = {
      {"producer", report.artifact->producer()->str()},
      {"architecture", flatbuffers::GetString(report.artifact->architecture())},
      {"target", report.executable->target()->str()},
      {"targets", targets},
      {"max_tokens", report.artifact->max_tokens()},
      {"layers", layers},
      {"tokens", report.tokens},
      {"workspace_bytes", report.workspaceBytes},
      {"layer", report.layer->index()},
      {"inputs", describePorts(*program.inputs())},
      {"outputs", describePorts(*program.outputs())},
      {"weights", weights},
      {"expert_bytes", countExpertBytes(program)},
      {"bound",
       {{"fixed", program.workspace()->fixed()},
        {"per_token", program.workspace()->per_token()}}},
      {"chunk_tokens", program.chunk_tokens()},
      {"chunks", report.chunks},
      {"regions", regions},
      {"launches", launches}};
  if (program.cache())
    root["slot_bytes"] = program.cache()->slot_bytes();
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}
