#ifndef MOE_LLAMA_CPP_REPORT_H
#define MOE_LLAMA_CPP_REPORT_H

#include <map>
#include <set>
#include <string>

namespace moe::ggml {

/// To ggml's log, which the host sends where its user wants it.
void log(const std::string &line);
/// Only to the file that MOE_LOG names, which gets the log's lines too.
void record(const std::string &line);

/// Says what becomes of each layer on one device, once, with layers of the same
/// fate in one line.
class Report {
public:
  explicit Report(std::string device) : device(std::move(device)) {}
  ~Report() { flush(); }

  struct Fate {
    bool isTaken;
    /// Why it is left, or why it is taken without repacking.
    std::string reason;
    auto operator<=>(const Fate &) const = default;
  };
  void add(int layer, const Fate &fate);
  void flush();

private:
  std::string device;
  int lastLayer = -1;
  std::set<std::pair<int, Fate>> said;
  std::map<Fate, std::set<int>> pending;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_REPORT_H
