#include "Report.h"
#include "moe/Support/Shape.h"

#include <iomanip>

using namespace moe;

static std::string shapeText(const flatbuffers::Vector<int64_t> &shape) {
  return formatShape({shape.data(), shape.size()});
}

static void printSummary(std::ostream &out, const Report &report) {
  const schema::Artifact &artifact = *report.artifact;
  out << "producer      " << artifact.producer()->str() << '\n';
  if (artifact.architecture())
    out << "architecture  " << artifact.architecture()->str() << '\n';
  if (artifact.executables()->size() > 1) {
    out << "targets      ";
    for (const schema::Executable *executable : *artifact.executables())
      out << ' ' << executable->target()->str();
    out << '\n';
  }
  out << "target        " << report.executable->target()->str();
  if (const auto *features = report.executable->features())
    for (const flatbuffers::String *feature : *features)
      out << " +" << feature->str();
  out << " (" << schema::EnumNameCodeKind(report.executable->code_kind())
      << ", " << report.executable->code()->size() << " bytes)\n";
  out << "max tokens    " << artifact.max_tokens() << '\n';
  out << "layers       ";
  for (const schema::Layer *layer : *report.executable->layers())
    out << ' ' << layer->index();
  out << "\nworkspace     " << report.workspaceBytes << " bytes at "
      << report.tokens << " tokens\n";
}

static void printInterface(std::ostream &out, const Report &report) {
  const schema::Program &program = *report.program;
  out << "\nlayer " << report.layer->index() << '\n';
  auto printPort = [&](const char *role, const schema::Port &port) {
    out << role << port.name()->str() << ' ' << typeName(port.type()) << ' '
        << shapeText(*port.shape()) << '\n';
  };
  for (const schema::Port *port : *program.inputs())
    printPort("  input   ", *port);
  for (const schema::Port *port : *program.outputs())
    printPort("  output  ", *port);
  for (uint32_t i = 0; i < program.weights()->size(); ++i) {
    const schema::Weight &weight = *program.weights()->Get(i);
    out << "  weight  " << report.layer->tensors()->Get(i)->str() << ' '
        << weight.format()->str() << ' ' << shapeText(*weight.shape());
    if (const schema::Slice *slice = weight.slice())
      out << ", experts " << slice->first() << ':'
          << slice->first() + weight.shape()->Get(0) << " of "
          << slice->experts();
    out << (weight.column_major() ? ", column-major" : "")
        << (weight.turned() ? ", turned" : "")
        << (weight.packing() ? ", repacked" : "")
        << (weight.offloaded() ? ", offloaded\n" : "\n");
  }
  if (const schema::Cache *cache = program.cache())
    out << "  cache   " << cache->slot_bytes() << " bytes for each of "
        << cache->experts() << " experts\n";
  out << "  bound   " << program.workspace()->fixed() << " + "
      << program.workspace()->per_token() << " * T bytes, T up to "
      << program.chunk_tokens() << '\n';
  if (report.chunks > 1)
    out << "  " << report.tokens << " tokens run in " << report.chunks
        << " chunks; the first is shown\n";
}

static void printRegions(std::ostream &out, const Report &report) {
  out << "\nregions\n      offset       bytes  launches  name\n";
  for (const Report::Region &region : report.regions)
    out << std::setw(12) << region.offset << std::setw(12) << region.bytes
        << std::setw(10)
        << std::to_string(region.firstLaunch) + "-" +
               std::to_string(region.lastLaunch)
        << "  " << region.name << '\n';
}

static void printLaunches(std::ostream &out, const Report &report) {
  auto printNames = [&](const char *access,
                        const std::vector<std::string> &names) {
    for (const std::string &name : names)
      out << (&name == names.data() ? access : ", ") << name;
    out << (names.empty() ? "" : "\n");
  };
  out << "\nlaunches\n";
  for (const Report::Launch &launch : report.launches) {
    const schema::Kernel &kernel = *launch.kernel;
    out << std::setw(4) << &launch - report.launches.data() << "  "
        << kernel.name()->str() << ": " << launch.blocks << " blocks";
    if (report.executable->code_kind() != schema::CodeKind::SharedObject)
      out << " of " << kernel.threads() << " threads, " << kernel.shared_bytes()
          << " shared bytes" << (kernel.persistent() ? ", persistent" : "")
          << (kernel.awaits_predecessor() ? ", starts early" : "");
    out << '\n';
    printNames("        reads    ", launch.reads);
    printNames("        writes   ", launch.writes);
    printNames("        scratch  ", launch.scratch);
  }
}

std::string moe::formatText(const Report &report) {
  std::ostringstream out;
  printSummary(out, report);
  printInterface(out, report);
  printRegions(out, report);
  printLaunches(out, report);
  return out.str();
}
