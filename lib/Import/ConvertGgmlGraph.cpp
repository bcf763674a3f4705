// Tries a primitive for each node, and lets the verifier decide if it fits.

#include "GgmlMemory.h"
#include "GgmlOps.h"
#include "GgmlShapes.h"
#include "Signature.h"
#include "mlir/IR/Verifier.h"
#include "moe/Format/Format.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace moe {

namespace {
class Converter {
public:
  Converter(ModuleOp module, const GgmlGraph &graph, const GgmlGraph &probe)
      : builder(module), tensors(graph.tensors),
        shapes(inferShapes(graph, probe)), values(tensors.size()),
        memory(graph), function(addFunction(module, "graph", module.getLoc())) {
  }

  void run();

private:
  RankedTensorType getType(size_t index, size_t minRank = 1);
  std::string makePortName(const std::string &name);
  Value getSource(GraphBuilder &graph, const GgmlTensor &node, size_t position);
  Value checkCurrent(GraphBuilder &graph, size_t index, Value value);
  Value tryBuild(Type type, function_ref<Value()> build);
  Value convertView(GraphBuilder &graph, size_t index);
  Value convertNode(size_t index);

  Builder builder;
  const std::vector<GgmlTensor> &tensors;
  std::vector<GgmlShape> shapes;
  std::vector<Value> values;
  GgmlMemory memory;
  func::FuncOp function;
  llvm::StringMap<int> portNames;
};
} // namespace

static Type convertElementType(Builder &builder, StringRef name) {
  if (const Format *format = findFormat(name))
    return getElementType(builder.getContext(), *format);
  if (unsigned bits = 0;
      name.starts_with("i") && !name.substr(1).getAsInteger(10, bits))
    return builder.getIntegerType(bits);
  return QuantType::get(builder.getContext(), name);
}

RankedTensorType Converter::getType(size_t index, size_t minRank) {
  SmallVector<int64_t, 4> shape = shapes[index].shape;
  while (shape.size() < minRank)
    shape.insert(shape.begin(), 1);
  return RankedTensorType::get(
      shape, convertElementType(builder, tensors[index].type));
}

std::string Converter::makePortName(const std::string &name) {
  int earlier = portNames[name]++;
  return earlier ? name + "#" + std::to_string(earlier) : name;
}

/// Weights are named where they are used. ggml has no ranks, so the use must
/// say that one expert's matrix is still `[1,N,K]`.
Value Converter::getSource(GraphBuilder &graph, const GgmlTensor &node,
                           size_t position) {
  size_t index = node.sources[position];
  size_t minRank = node.op == "mul_mat_id" ? 3 : node.op == "add_id" ? 2 : 1;
  Value value =
      tensors[index].isWeight
          ? graph.make<WeightOp>(getType(index, minRank),
                                 builder.getStringAttr(tensors[index].name))
          : values[index];
  // A view reads nothing yet.
  return node.isView() ? value : checkCurrent(graph, index, value);
}

Value Converter::checkCurrent(GraphBuilder &graph, size_t index, Value value) {
  if (!memory.isOutdated(index))
    return value;
  return graph.make<OpaqueOp>(
      value.getType(), builder.getStringAttr("overwritten_through_a_view"),
      value);
}

/// Keeps what `build` appends only if it is valid and gives `type`.
Value Converter::tryBuild(Type type, function_ref<Value()> build) {
  Block &body = function.front();
  Operation *last = body.empty() ? nullptr : &body.back();
  Value result = build();
  auto added = llvm::make_range(
      last ? std::next(last->getIterator()) : body.begin(), body.end());
  ScopedDiagnosticHandler silence(builder.getContext(), [](Diagnostic &) {});
  if (result && result.getType() == type &&
      llvm::all_of(added, [](Operation &op) { return succeeded(verify(&op)); }))
    return result;
  while (!body.empty() && &body.back() != last)
    body.back().erase();
  return {};
}

/// `moe.view` takes its source as dense, so a view of a strided view is taken
/// from the nearest dense tensor under both.
Value Converter::convertView(GraphBuilder &graph, size_t index) {
  const GgmlTensor &view = tensors[index];
  RankedTensorType type = getType(index);
  SmallVector<int64_t> strides(view.strides.rend() - type.getRank(),
                               view.strides.rend());
  for (const GgmlTensor *user = &view; user->isView();) {
    size_t base = user->sources[0];
    int64_t offset =
        view.viewOffset.value_or(0) - tensors[base].viewOffset.value_or(0);
    auto build = [&] {
      return graph.make<ViewOp>(getSource(graph, *user, 0), type.getShape(),
                                offset, strides);
    };
    if (shapes[base].isContiguous && shapes[base].isStable)
      if (Value result = tryBuild(type, build)) {
        memory.noteSameValue(index, base);
        return result;
      }
    user = &tensors[base];
  }
  return {};
}

Value Converter::convertNode(size_t index) {
  const GgmlTensor &node = tensors[index];
  StringAttr name = builder.getStringAttr(node.name);
  GraphBuilder graph(&function.front(), NameLoc::get(name));
  RankedTensorType type = getType(index);
  auto getSources = [&] {
    return llvm::map_to_vector(
        llvm::seq(node.sources.size()),
        [&](size_t position) { return getSource(graph, node, position); });
  };

  if (node.isView())
    memory.noteSameValue(index, node.sources[0]);
  Value result;
  if (shapes[index].isStable)
    result = node.isView() && node.op != "reshape"
                 ? convertView(graph, index)
                 : tryBuild(type, [&] {
                     return buildPrimitive(graph, node, type, getSources());
                   });
  if (!result)
    result = graph.make<OpaqueOp>(type, builder.getStringAttr(node.op),
                                  getSources());
  result.getDefiningOp()->setAttr(kNameAttr, name);
  memory.noteWrite(index);
  std::optional<size_t> overwritten = memory.findOverwritten(index);
  if (!overwritten)
    return result;

  // Whatever reads the overwritten tensor from here on sees the result.
  if (values[*overwritten] && values[*overwritten].getType() == type) {
    values[*overwritten] = result;
    memory.noteSameValue(*overwritten, index);
  }
  return result;
}

void Converter::run() {
  for (auto [index, tensor] : llvm::enumerate(tensors))
    if (!tensor.isWeight)
      values[index] =
          tensor.op == "none"
              ? addArgument(function, makePortName(tensor.name), getType(index))
              : convertNode(index);

  SmallVector<std::string> names;
  SmallVector<Value> results;
  GraphBuilder graph(&function.front(), function.getLoc());
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    if (tensor.op != "none" &&
        (tensor.isOutput || index + 1 == tensors.size())) {
      names.push_back(makePortName(tensor.name));
      results.push_back(checkCurrent(graph, index, values[index]));
    }
  }
  setResults(function, names, results);

  // These became part of a sigmoid.
  for (SiluOp silu : llvm::make_early_inc_range(function.getOps<SiluOp>()))
    if (silu->use_empty())
      silu.erase();
}

OwningOpRef<ModuleOp> convertGgmlGraph(MLIRContext &context,
                                       const GgmlGraph &graph,
                                       const GgmlGraph &probe) {
  context.loadDialect<MoeDialect, func::FuncDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  Converter(*module, graph, probe).run();
  return module;
}

} // namespace moe
