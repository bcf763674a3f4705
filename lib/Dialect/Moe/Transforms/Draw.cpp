// Draws each function's graph in Graphviz's language.

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Dialect/Moe/Transforms/Passes.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/OutputFiles.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GraphWriter.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_DRAWPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

static std::string describe(Operation &op) {
  if (auto weight = dyn_cast<WeightOp>(op))
    return weight.getName().str();
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return opaque.getKind().str();
  std::string label = op.getName().stripDialect().str();
  if (auto glu = dyn_cast<GluOp>(op))
    return stringifyGluKind(glu.getKind()).str();
  if (auto route = dyn_cast<RouteOp>(op))
    return label + "\n" + stringifyGating(route.getGating()).str() + ", top " +
           std::to_string(route.getK());
  return label;
}

static std::string describeWithEpilogue(Operation &op) {
  std::string label = describe(op);
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
    for (Operation &step : matmul.getEpilogue().front().without_terminator())
      label += "\n" + describe(step);
  return label;
}

static StringRef getStyle(Operation &op) {
  if (isa<RouteOp, SortOp, GroupedMatmulOp, CombineOp>(op))
    return "shape=box, style=filled, fillcolor=lightblue";
  if (isa<OpaqueOp>(op))
    return "shape=box, style=dashed";
  return isa<WeightOp>(op) ? "shape=plaintext" : "shape=box";
}

static std::string describe(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return "";
  auto spell = [](int64_t size) {
    return size == kTokens ? "T" : std::to_string(size);
  };
  return llvm::join(llvm::map_to_vector(tensor.getShape(), spell), "x");
}

namespace {

class Drawing {
public:
  explicit Drawing(raw_ostream &out) : out(out) {}
  void drawFunction(func::FuncOp function);

private:
  int drawNode(const std::string &label, StringRef style, ValueRange inputs);

  raw_ostream &out;
  DenseMap<Value, int> producers;
  int nodes = 0;
};

} // namespace

int Drawing::drawNode(const std::string &label, StringRef style,
                      ValueRange inputs) {
  int node = nodes++;
  out << "    n" << node << " [label=\"" << llvm::DOT::EscapeString(label)
      << "\", " << style << "];\n";
  for (Value input : inputs)
    out << "    n" << producers.lookup(input) << " -> n" << node << " [label=\""
        << describe(input.getType()) << "\"];\n";
  return node;
}

void Drawing::drawFunction(func::FuncOp function) {
  out << "  subgraph cluster" << nodes++ << " {\n    label=\""
      << llvm::DOT::EscapeString(function.getName().str()) << "\";\n";
  for (BlockArgument argument : function.getArguments())
    producers[argument] = drawNode(
        getArgumentName(function, argument.getArgNumber()), "shape=oval", {});
  for (Operation &op : function.getOps()) {
    if (isa<func::ReturnOp>(op)) {
      for (auto [index, value] : llvm::enumerate(op.getOperands()))
        drawNode(getResultName(function, index), "shape=oval", value);
      continue;
    }
    int node =
        drawNode(describeWithEpilogue(op), getStyle(op), op.getOperands());
    for (Value result : op.getResults())
      producers[result] = node;
  }
  out << "  }\n";
}

namespace {
struct Draw : impl::DrawPassBase<Draw> {
  using Base::Base;

  void runOnOperation() override {
    markAllAnalysesPreserved();
    std::string text;
    llvm::raw_string_ostream out(text);
    out << "digraph moe {\n";
    Drawing drawing(out);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal())
        drawing.drawFunction(function);
    out << "}\n";

    // What was printed earlier comes first, if the drawing goes there too.
    llvm::outs().flush();
    Status written = claimOutput(file);
    if (written)
      written = writeFileAtomically(file, text);
    if (!written) {
      emitError(getOperation().getLoc(), "cannot write the drawing: ")
          << written.error().message;
      signalPassFailure();
    }
  }
};
} // namespace

} // namespace moe
