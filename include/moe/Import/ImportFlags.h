// The flags of every tool that imports a model.

#ifndef MOE_IMPORT_IMPORTFLAGS_H
#define MOE_IMPORT_IMPORTFLAGS_H

#include "moe/Import/Import.h"

#include "llvm/Support/CommandLine.h"

namespace moe {

class ImportFlags {
public:
  explicit ImportFlags(llvm::cl::OptionCategory &category)
      : layer("layer", llvm::cl::desc("Only this block"),
              llvm::cl::value_desc("L"), llvm::cl::cat(category)),
        routing(
            "routing", llvm::cl::desc("Who chooses the experts"),
            llvm::cl::values(
                clEnumValN(Routing::Internal, "internal", "The model's router"),
                clEnumValN(Routing::External, "external", "The caller")),
            llvm::cl::cat(category)),
        blocks("blocks",
               llvm::cl::desc("Only the expert blocks of a .ggml.json graph"),
               llvm::cl::cat(category)) {}

  ImportOptions get() const {
    ImportOptions options{.externalRouting = routing == Routing::External,
                          .blocks = blocks};
    if (layer.getNumOccurrences())
      options.layer = layer;
    return options;
  }

private:
  enum class Routing : uint8_t { Internal, External };

  llvm::cl::opt<int64_t> layer;
  llvm::cl::opt<Routing> routing;
  llvm::cl::opt<bool> blocks;
};

} // namespace moe

#endif // MOE_IMPORT_IMPORTFLAGS_H
