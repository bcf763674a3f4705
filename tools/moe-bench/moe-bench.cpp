// Times one layer of an artifact at several token counts, or replays a trace.

#include "CommandLine.h"
#include "Progress.h"
#include "Replay.h"
#include "Workload.h"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

using namespace moe;
using namespace moe::bench;
using Json = nlohmann::ordered_json;

namespace {

struct Options {
  std::string weights;
  std::optional<uint32_t> layer;
  std::vector<uint32_t> tokens;
  std::vector<Routing> routings;
  std::string trace;
  moe_device device = MOE_ANY_DEVICE;
  moe_context_options context{sizeof context};
  std::optional<uint32_t> threads;
  bool launches = false;
  bool json = false;
};

Result<uint32_t> parseTokens(const std::string &text) {
  if (Result<uint32_t> tokens = parseNumber(text); !tokens || *tokens)
    return tokens;
  return makeError("there is nothing to time at 0 tokens");
}

Result<Routing> parseRouting(const std::string &text) {
  if (text != "uniform" && text != "skewed")
    return makeError("'", text, "' is neither uniform nor skewed");
  return text == "uniform" ? Routing::Uniform : Routing::Skewed;
}

template <typename T>
CommandLine::Handler commaList(std::vector<T> &values,
                               Result<T> (*parse)(const std::string &)) {
  return [&values, parse](const std::string &text) -> Status {
    values.clear();
    std::istringstream items(text + ",");
    for (std::string item; std::getline(items, item, ',');) {
      Result<T> value = parse(item);
      MOE_TRY(value);
      values.push_back(*value);
    }
    return {};
  };
}

std::vector<uint32_t> defaultTokens(uint32_t limit) {
  std::vector<uint32_t> counts;
  for (uint32_t tokens : {1, 16, 512, 2048})
    if (tokens <= limit)
      counts.push_back(tokens);
  return counts;
}

/// A launch's time is what it adds to the launches before it, so the times sum
/// to the layer's even where launches overlap.
Result<Json> timeLaunches(Workload &workload, const schema::Variant &variant,
                          const schema::Executable &executable) {
  Json launches = Json::array();
  double before = 0;
  for (const schema::Launch *launch : *variant.launches()) {
    Result<double> through = workload.time(launches.size() + 1);
    MOE_TRY(through);
    launches.push_back(
        {{"kernel", executable.kernels()->Get(launch->kernel())->name()->str()},
         {"microseconds", *through - before}});
    before = *through;
  }
  return launches;
}

Result<Json> timeCell(const runtime::Context &context,
                      const LayerCopies &copies, uint32_t tokens,
                      Routing routing, bool eachLaunch) {
  Workload workload(copies, tokens);
  MOE_TRY(workload.prepare(routing));
  auto count = [&]() -> Result<moe_expert_cache_info> {
    return context.expertCache ? context.expertCache->describe()
                               : moe_expert_cache_info{};
  };
  auto before = count();
  MOE_TRY(before);
  Result<double> time = workload.time(UINT32_MAX);
  MOE_TRY(time);
  auto after = count();
  MOE_TRY(after);
  const schema::Program &program = *copies.program;
  Json cell = {{"tokens", tokens},
               {"routing", routing == Routing::Uniform ? "uniform" : "skewed"},
               {"microseconds", *time},
               {"workspace_bytes", workspaceBytes(program, tokens)}};
  if (context.expertCache)
    cell["hit_rate"] = findHitRate({.uses = after->uses - before->uses,
                                    .hits = after->hits - before->hits});
  if (!eachLaunch)
    return cell;
  Result<Json> launches = timeLaunches(
      workload, variantFor(program, std::min(tokens, program.chunk_tokens())),
      *context.executable);
  MOE_TRY(launches);
  cell["launches"] = *launches;
  return cell;
}

void printTable(const Json &report) {
  std::cout << std::fixed << std::setprecision(1) << "layer " << report["layer"]
            << " on " << report["device"].get<std::string>() << "\n"
            << "tokens  routing  microseconds      tokens/s\n";
  for (const Json &cell : report["cells"]) {
    uint32_t tokens = cell["tokens"];
    double time = cell["microseconds"];
    std::cout << std::setw(6) << tokens << std::setw(9)
              << cell["routing"].get<std::string>() << std::setw(14) << time
              << std::setw(14) << uint64_t(tokens * 1e6 / time);
    if (cell.contains("hit_rate"))
      std::cout << "  " << 100 * cell["hit_rate"].get<double>() << "% hits";
    std::cout << '\n';
    for (const Json &launch : cell.value("launches", Json::array()))
      std::cout << std::setw(29) << launch["microseconds"].get<double>() << "  "
                << launch["kernel"].get<std::string>() << '\n';
  }
}

Result<Json> timeCells(const std::shared_ptr<const Artifact> &artifact,
                       moe_context_options settings, Options options) {
  if (options.tokens.empty())
    options.tokens = defaultTokens((*artifact)->max_tokens());
  if (options.routings.empty())
    options.routings = {Routing::Uniform};
  settings.max_tokens = std::ranges::max(options.tokens);
  const schema::Executable &first = *(*artifact)->executables()->Get(0);
  uint32_t index = options.layer.value_or(first.layers()->Get(0)->index());
  auto inFirst = runtime::findLayer(first, index);
  MOE_TRY(inFirst);
  settings.expert_cache_layers =
      LayerCopies::count(programOf(first, **inFirst));
  MOE_TRY(runtime::checkOptions(settings, **artifact));
  auto context = runtime::Context::create(artifact, settings);
  MOE_TRY(context);
  const schema::Executable &executable = *(*context)->executable;
  auto entry = runtime::findLayer(executable, index);
  MOE_TRY(entry);
  auto copies = LayerCopies::bind(*context, **entry, options.weights);
  MOE_TRY(copies);

  Json report = {{"device", (*context)->device->name()},
                 {"target", executable.target()->str()},
                 {"layer", (*entry)->index()},
                 {"cells", Json::array()}};
  for (uint32_t tokens : options.tokens)
    for (Routing routing : options.routings) {
      Result<Json> cell =
          timeCell(**context, *copies, tokens, routing, options.launches);
      MOE_TRY(cell);
      report["cells"].push_back(*cell);
    }
  return report;
}

Status benchmark(const std::string &path, const Options &options) {
  bool replays = !options.trace.empty();
  if (replays && (options.layer || !options.tokens.empty() ||
                  !options.routings.empty() || options.launches))
    return makeError(
        "a trace has its own layers, tokens and routing; leave out "
        "--layer, --tokens, --routing and --launches");
  auto artifact = runtime::openArtifact(path);
  MOE_TRY(artifact);
  moe_context_options settings = options.context;
  settings.device = options.device;
  settings.threads = options.threads.value_or(0);
  showLoadProgress(settings);
  Result<Json> report =
      replays ? replayTrace(*artifact, settings, options.trace, options.weights)
              : timeCells(*artifact, settings, options);
  MOE_TRY(report);
  if (options.json)
    std::cout << report->dump(2, ' ', false, Json::error_handler_t::replace)
              << '\n';
  else if (replays)
    printReplay(*report);
  else
    printTable(*report);
  return {};
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  CommandLine line("moe-bench",
                   "Times one layer of an artifact on random inputs.");
  line.add("weights", "MODEL", "the model's weights (default: random ones)",
           options.weights);
  line.add("layer", "L", "the block's index (default: the first)",
           options.layer);
  line.add("tokens", "T,...", "token counts (default: 1,16,512,2048)",
           commaList(options.tokens, parseTokens));
  line.add("routing", "KIND,...", "uniform (the default) or skewed",
           commaList(options.routings, parseRouting));
  line.add("trace", "FILE",
           "replay these experts, [tokens, layers, k], instead", options.trace);
  line.addExpertCache(options.context);
  line.addDevice(options.device);
  line.add("threads", "N", "CPU threads (default: one for each core)",
           options.threads);
  line.add("launches", "also time each launch", options.launches);
  line.add("json", "print JSON", options.json);
  return line.run(argc, argv, [&](const std::string &artifact) {
    return benchmark(artifact, options);
  });
}
