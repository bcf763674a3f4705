#ifndef MOE_SUPPORT_OUTPUTFILES_H
#define MOE_SUPPORT_OUTPUTFILES_H

#include "moe/Support/Interrupt.h"
#include "moe/Support/Result.h"

#include <memory>
#include <string_view>
#include <vector>

namespace moe {

/// Files that appear whole and together, or not at all. Links are followed, a
/// file that is replaced keeps its permissions, and a tool's inputs are refused
/// (see FileRoles.h). The path "-" is standard output.
class OutputFiles {
public:
  /// Writes `contents` to a temporary file beside `path`.
  Status add(const std::string &path, std::string_view contents);
  /// Gives every file its name. Without this, the files are discarded.
  Status commit();

private:
  struct Staged {
    std::string temporary;
    std::string path;
    std::unique_ptr<Cleanup> removal;
  };
  /// A device or pipe, which a rename would replace.
  struct Stream {
    std::string path;
    std::string contents;
  };

  Status writeStreams();
  Status renameStaged();

  std::vector<Staged> staged;
  std::vector<Stream> streams;
};

Status writeFileAtomically(const std::string &path, std::string_view contents);

} // namespace moe

#endif // MOE_SUPPORT_OUTPUTFILES_H
