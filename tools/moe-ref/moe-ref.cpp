// Runs one layer, or any graph, in float64.

#include "LlvmTool.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Import/ImportFlags.h"
#include "moe/Model/Model.h"
#include "moe/Reference/Interpreter.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/Npy.h"
#include "moe/Support/OutputFiles.h"

#include "llvm/Support/CommandLine.h"

using namespace moe;
using mlir::func::FuncOp;
using reference::Tensor;
namespace cl = llvm::cl;

namespace {
struct Options {
  cl::opt<std::string> file(llvm::StringRef name, llvm::StringRef help) {
    return cl::opt<std::string>(name, cl::desc(help), cl::value_desc("file"),
                                cl::cat(category));
  }

  cl::OptionCategory category{"moe-ref options"};
  cl::opt<std::string> model{cl::Positional, cl::Required, cl::desc("MODEL"),
                             cl::cat(category)};
  ImportFlags import{category};
  cl::list<std::string> inputs{
      "input", cl::desc("An input; the first by default"),
      cl::value_desc("[NAME=]FILE"), cl::cat(category)};
  cl::list<std::string> outputs{
      "output", cl::desc("An output; the first by default"),
      cl::value_desc("[NAME=]FILE"), cl::cat(category)};
  cl::opt<std::string> weights = file("weights", "The model, for a .mlir file");
  cl::opt<std::string> ids = file("ids", "The input 'ids'");
  cl::opt<std::string> routeWeights =
      file("route-weights", "The input 'route_weights'");
  cl::opt<std::string> outputIds = file("output-ids", "The output 'ids'");
};

struct Port {
  std::string name;
  mlir::RankedTensorType type;
  std::string path;
};
} // namespace

static std::vector<Port> getPorts(FuncOp function, mlir::TypeRange types,
                                  decltype(getResultName) getName) {
  std::vector<Port> ports;
  for (auto [index, type] : llvm::enumerate(types))
    ports.push_back({getName(function, index),
                     llvm::cast<mlir::RankedTensorType>(type), ""});
  return ports;
}

/// Gives the port `name` its file. An empty name means the first port.
static Status assignFile(std::vector<Port> &ports, const char *kind,
                         llvm::StringRef name, llvm::StringRef path) {
  if (path.empty())
    return {};
  std::string names;
  for (Port &port : ports) {
    names += " " + port.name;
    if (!name.empty() && port.name != name)
      continue;
    if (!port.path.empty())
      return makeError("the ", kind, " '", port.name, "' is given twice");
    port.path = path;
    return {};
  }
  return makeError("there is no ", kind, " '", name.str(),
                   "'; the graph has:", names);
}

static Status assignFiles(std::vector<Port> &ports, const char *kind,
                          const cl::list<std::string> &flags) {
  for (llvm::StringRef flag : flags) {
    auto [name, path] = flag.split('=');
    bool isNamed = !path.empty() && !name.contains('/');
    MOE_TRY(
        assignFile(ports, kind, isNamed ? name : "", isNamed ? path : flag));
  }
  return {};
}

template <typename T>
static Result<Tensor> readAs(const Port &port) {
  Result<NpyArray<T>> array = readNpy<T>(port.path, port.type.getShape());
  MOE_TRY(array);
  return Tensor{array->shape, {array->values.begin(), array->values.end()}};
}

static Result<std::vector<Tensor>> readInputs(llvm::ArrayRef<Port> ports) {
  std::vector<Tensor> tensors;
  for (const Port &port : ports) {
    if (port.path.empty())
      return makeError("the input '", port.name, "' is missing; give --input ",
                       port.name, "=FILE");
    Result<Tensor> tensor = port.type.getElementType().isFloat()
                                ? readAs<double>(port)
                                : readAs<int32_t>(port);
    MOE_TRY(tensor);
    tensors.push_back(std::move(*tensor));
  }
  return tensors;
}

static Status writeOutputs(llvm::ArrayRef<Port> ports,
                           llvm::ArrayRef<Tensor> tensors) {
  OutputFiles files;
  for (auto [port, tensor] : llvm::zip(ports, tensors)) {
    if (port.path.empty())
      continue;
    const std::vector<double> &values = tensor.values;
    MOE_TRY(files.add(
        port.path,
        port.type.getElementType().isFloat()
            ? encodeNpy(tensor.shape, values)
            : encodeNpy(tensor.shape,
                        std::vector<int32_t>(values.begin(), values.end()))));
  }
  return files.commit();
}

static Status runFunction(FuncOp function, const Options &options) {
  MOE_TRY(reference::checkInterpretable(function));
  auto inputs =
      getPorts(function, function.getArgumentTypes(), getArgumentName);
  auto outputs = getPorts(function, function.getResultTypes(), getResultName);
  MOE_TRY(assignFiles(inputs, "input", options.inputs));
  MOE_TRY(assignFile(inputs, "input", "ids", options.ids));
  MOE_TRY(assignFile(inputs, "input", "route_weights", options.routeWeights));
  MOE_TRY(assignFiles(outputs, "output", options.outputs));
  MOE_TRY(assignFile(outputs, "output", "ids", options.outputIds));
  if (options.outputs.empty() && options.outputIds.empty())
    return makeError("no output is asked for; give --output FILE");

  std::string weights = options.weights;
  if (weights.empty() && !isIrFile(options.model))
    weights = options.model;
  MOE_TRY(claimInput(weights));
  for (const Port &output : outputs)
    if (!output.path.empty())
      MOE_TRY(claimOutput(output.path));
  Result<std::unique_ptr<Model>> model;
  if (!weights.empty())
    model = Model::open(weights);
  MOE_TRY(model);

  auto arguments = readInputs(inputs);
  MOE_TRY(arguments);
  auto results =
      reference::interpret(function, std::move(*arguments), model->get());
  MOE_TRY(results);
  return writeOutputs(outputs, *results);
}

static Status run(const Options &options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = loadModule(context, options.model, options.import.get());
  MOE_TRY(module);
  auto functions = llvm::to_vector((*module)->getOps<FuncOp>());
  if (functions.size() != 1)
    return makeError(options.model.getValue(), " has ", functions.size(),
                     " layers with experts; choose one with --layer");
  return runFunction(functions.front(), options);
}

int main(int argc, char **argv) {
  return runLlvmTool<Options>(argc, argv, "moe-ref",
                              "Runs a layer in float64\n", run);
}
