// Shows an artifact's regions, launches and workspace bound.

#include "CommandLine.h"
#include "Report.h"
#include "core/Context.h"
#include "moe/Support/OutputFiles.h"

#include <iostream>
#include <map>

using namespace moe;

namespace {

struct Options {
  std::optional<uint32_t> tokens;
  std::optional<uint32_t> layer;
  std::string target;
  bool json = false;
  std::string svg;
};

std::string operandName(const Report &report, const schema::Operand &operand) {
  uint32_t i = operand.index();
  switch (operand.space()) {
  case schema::Space::Input:
    return report.program->inputs()->Get(i)->name()->str();
  case schema::Space::Output:
    return report.program->outputs()->Get(i)->name()->str();
  case schema::Space::Weight:
    return report.layer->tensors()->Get(i)->str();
  case schema::Space::Directory:
    return "the cache's directory";
  case schema::Space::History:
    return "the layer's history";
  case schema::Space::Slots:
    return "the cache's slots";
  case schema::Space::Forecast:
    return "the cache's forecast";
  case schema::Space::Mailbox:
    return "the CPU's mailbox";
  case schema::Space::Region:
    break;
  }
  return report.regions[i].name;
}

void addPlan(Report &report, uint32_t tokens) {
  const schema::Variant &variant = variantFor(*report.program, tokens);
  // Regions are named after ops, and launches must tell them apart.
  std::map<std::string, int> namesakes;
  for (const schema::Region *region : *variant.regions()) {
    std::string name = region->name()->str();
    if (int earlier = namesakes[name]++)
      name += "." + std::to_string(earlier);
    report.regions.push_back({name, evaluate(*region->offset(), tokens),
                              evaluate(*region->size(), tokens),
                              region->first_launch(), region->last_launch()});
  }
  for (const schema::Launch *launch : *variant.launches()) {
    Report::Launch entry{report.executable->kernels()->Get(launch->kernel()),
                         evaluate(*launch->grid(), tokens)};
    for (const schema::Operand *operand : *launch->operands()) {
      auto &names = operand->access() == schema::Access::Read ? entry.reads
                    : operand->access() == schema::Access::Write
                        ? entry.writes
                        : entry.scratch;
      names.push_back(operandName(report, *operand));
    }
    report.launches.push_back(std::move(entry));
  }
}

Result<const schema::Executable *> findExecutable(const Artifact &artifact,
                                                  const std::string &target) {
  runtime::Executables executables = runtime::allExecutables(artifact);
  for (const schema::Executable *executable : executables)
    if (target.empty() || executable->target()->string_view() == target)
      return executable;
  return makeError("the artifact has no target ", target, "; it has ",
                   runtime::listTargets(executables));
}

Result<Report> makeReport(const schema::Artifact &artifact,
                          const schema::Executable &executable,
                          const Options &options) {
  auto layer = runtime::findLayer(
      executable, options.layer.value_or(executable.layers()->Get(0)->index()));
  MOE_TRY(layer);
  const schema::Program &program = programOf(executable, **layer);
  uint32_t tokens = options.tokens.value_or(artifact.max_tokens());
  MOE_TRY(runtime::checkTokens(tokens, artifact));

  uint32_t chunk = program.chunk_tokens();
  Report report{&artifact,
                &executable,
                *layer,
                &program,
                tokens,
                (tokens + chunk - 1) / chunk,
                workspaceBytes(executable, tokens)};
  if (tokens)
    addPlan(report, std::min(tokens, chunk));
  return report;
}

Status inspect(const std::string &path, const Options &options) {
  auto artifact = runtime::openArtifact(path);
  MOE_TRY(artifact);
  auto executable = findExecutable(**artifact, options.target);
  MOE_TRY(executable);
  Result<Report> report = makeReport(***artifact, **executable, options);
  MOE_TRY(report);
  if (!options.svg.empty())
    MOE_TRY(writeFileAtomically(options.svg, formatSvg(*report)));
  if (options.svg != "-")
    std::cout << (options.json ? formatJson(*report) : formatText(*report));
  return {};
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  CommandLine line("moe-inspect",
                   "Shows an artifact's regions, launches and workspace.");
  line.add("tokens", "T", "the token count (default: the artifact's limit)",
           options.tokens);
  line.add("layer", "L", "the block's index (default: the first)",
           options.layer);
  line.add("target", "NAME", "whose plan to show (default: the first)",
           options.target);
  line.add("json", "print JSON", options.json);
  line.add("svg", "FILE", "draw each region's lifetime against its offset",
           options.svg);
  return line.run(argc, argv, [&](const std::string &artifact) {
    return inspect(artifact, options);
  });
}
