#ifndef MOE_TOOLS_CAPTURE_LLAMA_H
#define MOE_TOOLS_CAPTURE_LLAMA_H

#include "moe/Import/GgmlGraph.h"
#include "moe/Model/Model.h"

namespace moe {

/// The graph that libllama builds for each token count. It reads no weight and
/// computes nothing. Where libllama would abort, the process exits with 1.
Result<std::vector<GgmlGraph>>
captureGraphs(const Model &model, llvm::ArrayRef<uint32_t> tokenCounts);

} // namespace moe

#endif // MOE_TOOLS_CAPTURE_LLAMA_H
