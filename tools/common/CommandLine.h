// Options for the tools that do not link LLVM.

#ifndef MOE_TOOLS_COMMON_COMMANDLINE_H
#define MOE_TOOLS_COMMON_COMMANDLINE_H

#include "moe/Support/Result.h"
#include "moe/moert.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace moe {

/// A tool that takes one artifact and some options.
class CommandLine {
public:
  using Handler = std::function<Status(const std::string &value)>;

  CommandLine(const char *tool, const char *summary)
      : tool(tool), summary(summary) {}

  void add(const char *name, const char *value, const char *help,
           Handler handler);
  void add(const char *name, const char *value, const char *help,
           std::string &text);
  void add(const char *name, const char *value, const char *help,
           std::optional<uint32_t> &number);
  void add(const char *name, const char *help, bool &flag);
  /// Adds an option that takes 64M and the like.
  void addSize(const char *name, const char *value, const char *help,
               std::optional<int64_t> &bytes);
  /// Adds --device.
  void addDevice(moe_device &device);
  /// Adds --expert-cache and --gpu-only.
  void addExpertCache(moe_context_options &options);

  /// Parses, calls `body` and reports its error. Returns the exit status.
  int run(int argc, char **argv,
          const std::function<Status(const std::string &artifact)> &body);

private:
  struct Option {
    const char *name;
    const char *value; ///< Null for a flag.
    const char *help;
    Handler handler;
  };

  Status parseAndRun(int argc, char **argv,
                     const std::function<Status(const std::string &)> &body);
  std::string usage() const;

  const char *tool;
  const char *summary;
  std::vector<Option> options;
};

Result<uint32_t> parseNumber(const std::string &text);

} // namespace moe

#endif // MOE_TOOLS_COMMON_COMMANDLINE_H
