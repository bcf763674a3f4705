#ifndef MOE_SUPPORT_OUTPUTFILES_H
#define MOE_SUPPORT_OUTPUTFILES_H

#include "moe/Support/Result.h"

#include <string_view>
#include <vector>

namespace moe {

/// Files that appear whole and together, or not at all. The path "-" is
/// standard output.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  /// Discards what was not committed.
  ~OutputFiles();

  /// Writes `contents` to a temporary file beside `path`.
  Status add(const std::string &path, std::string_view contents);
  /// Gives every file its name.
  Status commit();

private:
  struct Staged {
    std::string temporary;
    std::string path;
  };
  /// A device or pipe, which a rename would replace.
  struct Stream {
    std::string path;
    std::string contents;
  };

  std::vector<Staged> staged;
  std::vector<Stream> streams;
};

Status writeFileAtomically(const std::string &path, std::string_view contents);

/// Fails if writing `output` would replace the file `input`, or a model's file
/// in that folder.
Status checkNotInput(const std::string &output, const std::string &input);

} // namespace moe

#endif // MOE_SUPPORT_OUTPUTFILES_H
