// Preloaded by `moec check`. A program sets llama.cpp up by its own flags, and
// at its first batch this takes the context, measures it and ends the process.

#include "Probe.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <span>
#include <string_view>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <vector>

using namespace moe::probe;

namespace {

/// llama.h's `llama_batch`, which is only passed on.
struct Batch {
  int32_t tokens;
  void *arrays[6];
};

/// Longer than `llama_context_params`, and passed on the stack like it.
struct ContextOptions {
  char bytes[512];
};

constexpr int32_t longestPrompt = 512;
constexpr int32_t mostGenerated = 32;
constexpr int32_t leadIn = 64;

/// Prose, so that a trained model routes and predicts as it does in use.
constexpr std::string_view text =
    "The ferry left the harbour an hour late, because a lorry full of apples "
    "had stalled on the ramp. Most passengers went below to look for coffee, "
    "but an old surveyor stayed on deck and told anyone who would listen how "
    "the channel had been mapped. In those days, she said, you lowered a "
    "weight on a rope, wrote down the depth, rowed twenty strokes and did it "
    "again. The charts were wrong within a year, since every winter storm "
    "moved the sand. Today a boat with sonar does the same work in an "
    "afternoon, and yet the pilots still trust the colour of the water more "
    "than any screen.";

/// Where llama.cpp is: after the probe, unless the program has opened it.
void *llama = RTLD_NEXT;

using Lookup = void *(*)(void *, const char *);
Lookup getLookup() {
  return reinterpret_cast<Lookup>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
}

[[noreturn]] void fail(const char *what, const char *subject = "") {
  std::fprintf(stderr, "moec: the probe failed: %s%s\n", what, subject);
  _exit(1);
}

template <typename Return, typename... Arguments>
Return call(const char *name, Arguments... arguments) {
  void *function = getLookup()(llama, name);
  if (!function)
    fail("this llama.cpp lacks ", name);
  return reinterpret_cast<Return (*)(Arguments...)>(function)(arguments...);
}

/// A server that listens on a file would not start a second time.
void removeSocketFiles() {
  for (const auto &file :
       std::filesystem::directory_iterator("/proc/self/fd")) {
    int descriptor = std::stoi(file.path().filename());
    sockaddr_un address{};
    socklen_t size = sizeof address - 1;
    if (getsockname(descriptor, reinterpret_cast<sockaddr *>(&address),
                    &size) == 0 &&
        address.sun_family == AF_UNIX &&
        std::filesystem::is_socket(address.sun_path))
      unlink(address.sun_path);
  }
}

class Probe {
public:
  explicit Probe(void *context)
      : context(context),
        vocabulary(call<void *>("llama_model_get_vocab",
                                call<void *>("llama_get_model", context))),
        size(call<int32_t>("llama_vocab_n_tokens", vocabulary)) {}

  [[noreturn]] void run() {
    // A warm-up batch of an older llama.cpp uses all experts.
    if (getLookup()(llama, "llama_set_warmup"))
      call<void>("llama_set_warmup", context, false);
    auto room = call<int32_t>("llama_n_ctx_seq", context);
    int32_t prompt = std::min(
        {longestPrompt, room, call<int32_t>("llama_n_batch", context)});
    int32_t generated = std::min(mostGenerated, room / 2);
    int32_t before = std::min({leadIn, prompt, room - generated});
    std::vector<int32_t> tokens = tokenize();

    // A long batch skips the last layer at first, which would split the log.
    clear();
    decode(std::span(tokens).first(std::min(prompt, 2)));

    std::vector<float> logits;
    Measurement result{prompt, generated, size};
    result.promptSeconds =
        fastest([] {}, [&] { decode(std::span(tokens).first(prompt)); });
    result.generationSeconds = fastest(
        [&] {
          logits.clear();
          decode(std::span(tokens).first(before));
        },
        [&] {
          for (int32_t &token : std::span(tokens).subspan(before, generated)) {
            const float *row = decode({&token, 1});
            logits.insert(logits.end(), row, row + size);
          }
        });

    std::ofstream file(std::getenv(resultVariable), std::ios::binary);
    file.write(reinterpret_cast<char *>(&result), sizeof result);
    file.write(reinterpret_cast<char *>(logits.data()),
               static_cast<std::streamsize>(logits.size() * sizeof(float)));
    if (!file.flush())
      fail("it cannot write its result");
    removeSocketFiles();
    _exit(0);
  }

private:
  std::vector<int32_t> tokenize() const {
    std::vector<int32_t> tokens(
        std::max<size_t>(longestPrompt, 2 * text.size()));
    bool hasTokenizer = call<int>("llama_vocab_type", vocabulary) != 0;
    int32_t count =
        hasTokenizer ? call<int32_t>("llama_tokenize", vocabulary, text.data(),
                                     int32_t(text.size()), tokens.data(),
                                     int32_t(tokens.size()), true, false)
                     : 0;
    for (int32_t i = std::max(count, 0); i < std::ssize(tokens); ++i)
      tokens[i] = count > 0 ? tokens[i - count] : i * 7919 % size;
    return tokens;
  }

  void clear() const {
    call<void>("llama_memory_clear", call<void *>("llama_get_memory", context),
               true);
  }

  /// Waits for the last token's logits.
  const float *decode(std::span<int32_t> tokens) const {
    auto batch = call<Batch>("llama_batch_get_one", tokens.data(),
                             int32_t(tokens.size()));
    if (call<int32_t>("llama_decode", context, batch) != 0)
      fail("llama_decode fails");
    auto *logits = call<float *>("llama_get_logits_ith", context, -1);
    if (!logits)
      fail("the model gives no logits");
    return logits;
  }

  /// The first run pays for what is loaded late, so there are at least two.
  template <typename Prepare, typename Work>
  double fastest(Prepare prepare, Work work) const {
    using Clock = std::chrono::steady_clock;
    auto deadline = Clock::now() + std::chrono::seconds(4);
    Clock::duration best = Clock::duration::max();
    for (int run = 0; run < 2 || (run < 6 && Clock::now() < deadline); ++run) {
      clear();
      prepare();
      auto start = Clock::now();
      work();
      best = std::min(best, Clock::now() - start);
    }
    return std::chrono::duration<double>(best).count();
  }

  void *context;
  void *vocabulary;
  int32_t size;
};

/// Returns if the call comes from the probe itself, by way of llama.cpp.
void takeOver(void *context) {
  static bool hasStarted = false;
  if (!hasStarted && std::getenv(resultVariable)) {
    hasStarted = true;
    Probe(context).run();
  }
}

/// Such a program may never run a batch unless it is asked to.
void *createAndTakeOver(void *model, ContextOptions options) {
  void *context = call<void *>("llama_init_from_model", model, options);
  if (context)
    takeOver(context);
  return context;
}

[[gnu::constructor]] void greet() {
  if (const char *path = std::getenv(greetingVariable))
    std::ofstream(path, std::ios::app) << greeting;
}

} // namespace

extern "C" {

/// Reaches programs that open llama.cpp and look its functions up, as ctypes
/// does.
void *lookUp(void *library, const char *name) asm("dlsym");
void *lookUp(void *library, const char *name) {
  if (name == std::string_view("llama_init_from_model") &&
      getLookup()(library, name)) {
    llama = library;
    return reinterpret_cast<void *>(createAndTakeOver);
  }
  // It goes by its caller's address, so this must be a jump.
  Lookup lookup = getLookup();
  [[clang::musttail]] return lookup(library, name);
}

int32_t llama_decode(void *context, Batch batch) {
  takeOver(context);
  return call<int32_t>("llama_decode", context, batch);
}

int32_t llama_process(void *context, int kind, void *batch) {
  takeOver(context);
  return call<int32_t>("llama_process", context, kind, batch);
}
}
