#include "Llama.h"

#include "moe/Model/FileText.h"
#include "llvm/ADT/DenseMap.h"

#include <llama-cpp.h>

#include <cstdlib>
#include <exception>

/// libllama exports this, but does not install the header that declares it.
// NOLINTNEXTLINE(readability-identifier-naming)
LLAMA_API ggml_cgraph *llama_graph_reserve(llama_context *context,
                                           uint32_t tokens, uint32_t sequences,
                                           uint32_t outputs);

namespace moe {

namespace {
class GraphCopier {
public:
  GraphCopier(const Model &model, int64_t tokens)
      : model(model), graph{tokens} {}

  GgmlGraph copy(ggml_cgraph *source) && {
    for (int i = 0; i < ggml_graph_n_nodes(source); ++i)
      add(ggml_graph_node(source, i));
    return std::move(graph);
  }

private:
  /// Nodes come in order, so this recurses only into leaves.
  size_t add(const ggml_tensor *tensor) {
    if (auto known = indices.find(tensor); known != indices.end())
      return known->second;
    GgmlTensor copy{tensor->name, llvm::StringRef(ggml_op_desc(tensor)).lower(),
                    llvm::StringRef(ggml_type_name(tensor->type)).lower()};
    std::ranges::copy(tensor->ne, copy.extents.begin());
    std::ranges::copy(tensor->nb, copy.strides.begin());
    std::copy_n(tensor->op_params, copy.parameters.size(),
                copy.parameters.begin());
    for (const ggml_tensor *source : tensor->src)
      if (source && source != tensor)
        copy.sources.push_back(add(source));
    if (tensor->view_src)
      copy.viewOffset = tensor->view_offs;
    copy.isContiguous = ggml_is_contiguous(tensor);
    copy.isWeight =
        tensor->op == GGML_OP_NONE && model.findTensor(tensor->name);
    copy.isOutput = tensor->flags & GGML_TENSOR_FLAG_OUTPUT;
    graph.tensors.push_back(std::move(copy));
    return indices[tensor] = graph.tensors.size() - 1;
  }

  const Model &model;
  GgmlGraph graph;
  llvm::DenseMap<const ggml_tensor *, size_t> indices;
};
} // namespace

/// llama.cpp's messages quote the file as it is.
constexpr size_t maxLogSize = 500;

[[noreturn]] static void exitWith(const char *message) {
  llvm::errs() << "moe-capture: error: llama.cpp gave up on the model: "
               << printable(message, maxLogSize) << '\n';
  std::_Exit(1);
}

static void printErrors(ggml_log_level level, const char *text, void *) {
  if (level == GGML_LOG_LEVEL_ERROR)
    llvm::errs() << printable(llvm::StringRef(text).rtrim(), maxLogSize)
                 << '\n';
}

static llama_model_ptr loadHeaders(const std::string &path) {
  // With one backend, the scheduler adds no copies to the graph.
  static ggml_backend_dev_t noDevices[] = {nullptr};
  llama_model_params parameters = llama_model_default_params();
  parameters.devices = noDevices;
  parameters.use_extra_bufts = false;
  parameters.no_alloc = true;
  [](auto &fields) {
    if constexpr (requires { fields.use_mmap; })
      fields.use_mmap = false;
    else
      fields.load_mode = decltype(fields.load_mode)::LLAMA_LOAD_MODE_NONE;
  }(parameters);
  return llama_model_ptr(llama_model_load_from_file(path.c_str(), parameters));
}

Result<std::vector<GgmlGraph>>
captureGraphs(const Model &model, llvm::ArrayRef<uint32_t> tokenCounts) {
  ggml_set_abort_callback(exitWith);
  std::set_terminate([] { exitWith("it threw an exception"); });
  llama_log_set(printErrors, nullptr);
  llama_backend_init();
  llama_model_ptr loaded = loadHeaders(model.getPath());
  if (!loaded)
    return makeError("llama.cpp cannot load '", model.getPath(), "'");

  llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = parameters.n_batch = parameters.n_ubatch =
      *std::ranges::max_element(tokenCounts);
  llama_context_ptr context(llama_init_from_model(loaded.get(), parameters));
  if (!context)
    return makeError("llama.cpp cannot make a context for '", model.getPath(),
                     "'");

  std::vector<GgmlGraph> graphs;
  for (uint32_t tokens : tokenCounts) {
    ggml_cgraph *graph = llama_graph_reserve(context.get(), tokens, 1, tokens);
    if (!graph)
      return makeError("llama.cpp cannot build a graph for ", tokens,
                       " tokens");
    graphs.push_back(GraphCopier(model, tokens).copy(graph));
  }
  return graphs;
}

} // namespace moe
