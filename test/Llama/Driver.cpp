// Takes llama.cpp through a list of steps, and writes all logits to a file. It
// knows nothing of the plug-in.
//
// usage: moe-test-llama MODEL LOGITS [SETTING...] [STEP...]

#include "Settings.h"
#include "TensorAccess.h"

#include <llama.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fstream>
#include <functional>
#include <iostream>
#include <malloc.h>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

// Newer versions have another kind of batch, which the older lack.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {
template <typename T>
T require(T value, const char *action) {
  if (!value) {
    std::cerr << "moe-test-llama: cannot " << action << '\n';
    std::_Exit(1);
  }
  return value;
}

/// One context, and the logits that it has given.
struct Session {
  void decode(int count, bool wantsAll) {
    int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
    llama_batch batch = llama_batch_init(count, 0, 1);
    batch.n_tokens = count;
    for (int i = 0; i < count; ++i, ++position) {
      batch.token[i] = (position * position * 31 + position * 7) % vocabulary;
      batch.pos[i] = position;
      batch.n_seq_id[i] = 1;
      batch.seq_id[i][0] = 0;
      batch.logits[i] = wantsAll || i == count - 1;
    }
    require(llama_decode(context, batch) == 0, "decode");
    for (int i = wantsAll ? 0 : count - 1; i < count; ++i) {
      const float *row = llama_get_logits_ith(context, i);
      logits.insert(logits.end(), row, row + vocabulary);
    }
    llama_batch_free(batch);
  }

  void generate(int count) {
    for (int i = 0; i < count; ++i)
      decode(1, true);
  }

  /// Versions that have this function then use all experts.
  void warmUp() {
    auto set = reinterpret_cast<void (*)(llama_context *, bool)>(
        dlsym(RTLD_DEFAULT, "llama_set_warmup"));
    if (set)
      set(context, true);
    decode(2, true);
    if (set)
      set(context, false);
    forget();
  }

  void forget() {
    llama_memory_clear(llama_get_memory(context), true);
    position = 0;
  }

  llama_model *model = nullptr;
  llama_context *context = nullptr;
  int64_t position = 0;
  std::vector<float> logits;
};

/// Reads the inputs of the experts' products, as llama-imatrix does.
bool observe(ggml_tensor *node, bool asks, void *) {
  if (asks)
    return std::strstr(node->name, "ffn_moe_down-") != nullptr;
  std::vector<float> values(ggml_nelements(node->src[1]));
  ggml_backend_tensor_get(node->src[1], values.data(), 0,
                          ggml_nbytes(node->src[1]));
  double squares = 0;
  for (float value : values)
    squares += value * value;
  std::cout << squares << '\n';
  return true;
}

/// Notes the first layer's first experts, and asks to see nothing.
bool findExperts(ggml_tensor *node, bool, void *experts) {
  auto &found = *static_cast<ggml_tensor **>(experts);
  if (!found && node->op == GGML_OP_MUL_MAT_ID)
    found = node->src[0];
  return false;
}

/// As llama.cpp's cache of experts does, with an op that has no sources.
void askAboutBareOp() {
  ggml_tensor op = {
      .type = GGML_TYPE_F32, .ne = {1, 2, 64, 1}, .op = GGML_OP_MUL_MAT_ID};
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    std::cout << (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_GPU
                      ? ggml_backend_dev_offload_op(device, &op)
                      : ggml_backend_dev_supports_op(device, &op))
              << '\n';
  }
}

/// As a GPU's type of pinned memory does, with functions copied from the CPU's.
void askThroughBorrowedFunctions() {
  void *copy[8];
  std::memcpy(static_cast<void *>(copy), ggml_backend_cpu_buffer_type(),
              sizeof(copy));
  ggml_tensor row = {
      .type = GGML_TYPE_F32, .ne = {8, 1, 1, 1}, .nb = {4, 32, 32, 32}};
  std::cout << ggml_backend_buft_get_alloc_size(
                   reinterpret_cast<ggml_backend_buffer_type_t>(copy), &row)
            << '\n';
}

/// Those that no file backs, and that the system thus cannot take back.
void printAnonymousBytes() {
  malloc_trim(0);
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;)
    if (uint64_t kibibytes = 0; word == "RssAnon:" && status >> kibibytes)
      std::cout << kibibytes * 1024 << '\n';
}

ggml_backend_dev_t getGpu() {
  return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU);
}

void printUsedGpuBytes() {
  size_t free = 0;
  size_t total = 0;
  ggml_backend_dev_memory(getGpu(), &free, &total);
  std::cout << total - free << '\n';
}

void fillGpu(size_t bytesToLeave) {
  size_t free = 0;
  size_t total = 0;
  ggml_backend_dev_memory(getGpu(), &free, &total);
  require(ggml_backend_buft_alloc_buffer(ggml_backend_dev_buffer_type(getGpu()),
                                         free - bytesToLeave),
          "fill the GPU");
}

void printWarnings(ggml_log_level level, const char *text, void *) {
  if (level == GGML_LOG_LEVEL_ERROR || std::strstr(text, "moec: ") ||
      std::strstr(text, "CUDA graph") || std::strstr(text, " streams at "))
    std::cerr << text;
}
} // namespace

int main(int argc, char **argv) {
  require(argc >= 3, "run without MODEL and LOGITS");
  llama_log_set(printWarnings, nullptr);
  ggml_backend_load_all();
  llama_backend_init();

  Settings settings;
  llama_context_params &running = settings.running;
  ggml_tensor *experts = nullptr;

  Session main;
  auto load = [&] {
    if (!main.model)
      main.model = require(
          llama_model_load_from_file(argv[1], settings.loading), "load");
  };
  auto open = [&]() -> Session & {
    load();
    if (!main.context)
      main.context =
          require(llama_init_from_model(main.model, running), "make a context");
    return main;
  };
  auto close = [&] {
    llama_free(std::exchange(main.context, nullptr));
    llama_model_free(std::exchange(main.model, nullptr));
    main.position = 0;
  };

  std::string text;
  int number = 0;
  std::map<std::string, std::function<void()>> actions = {
      {"no-log",
       [] {
         llama_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
       }},
      {"find-experts",
       [&] {
         running.cb_eval = findExperts;
         running.cb_eval_user_data = &experts;
       }},
      {"observe", [&] { running.cb_eval = observe; }},

      {"open", [&] { open(); }},
      {"load", load},
      {"close", close},
      {"warm-up", [&] { open().warmUp(); }},
      {"prompt", [&] { open().decode(number, true); }},
      {"prefill", [&] { open().decode(number, false); }},
      {"generate", [&] { open().generate(number); }},
      {"alternate",
       [&] {
         // Each change of size makes llama.cpp build a new graph.
         for (int i = 0; i < number; ++i) {
           open().decode(2 + i % 2, false);
           main.forget();
         }
       }},
      {"lora",
       [&] {
         llama_adapter_lora *adapter = require(
             llama_adapter_lora_init(open().model, text.c_str()), "adapt");
         float scale = 1;
         llama_set_adapters_lora(main.context, &adapter, 1, &scale);
       }},
      {"no-lora",
       [&] { llama_set_adapters_lora(main.context, nullptr, 0, nullptr); }},
      {"generate-twice",
       [&] {
         Session other{open().model,
                       llama_init_from_model(main.model, running)};
         std::thread thread([&] { other.generate(number); });
         main.generate(number);
         thread.join();
         main.logits.insert(main.logits.end(), other.logits.begin(),
                            other.logits.end());
         llama_free(other.context);
       }},
      {"save", [&] { llama_model_save_to_file(open().model, text.c_str()); }},
      {"delete", [&] { std::remove(argv[1]); }},
      {"append", [&] { std::ofstream(argv[1], std::ios::app) << ' '; }},
      {"read", [&] { std::cout << readTensor(experts, text) << '\n'; }},
      {"zero", [&] { zeroTensor(experts, text); }},
      {"bare-op", askAboutBareOp},
      {"borrowed-functions", askThroughBorrowedFunctions},
      {"fill-gpu", [&] { fillGpu(size_t(number) << 20); }},
      {"host-memory", printAnonymousBytes},
      {"gpu-memory", printUsedGpuBytes}};

  for (int i = 3; i < argc; ++i) {
    std::string word = argv[i];
    size_t equals = word.find('=');
    text = word.substr(equals + 1);
    number = std::strtol(text.c_str(), nullptr, 10);
    std::cerr << "step " << word << '\n';
    if (std::string name = word.substr(0, equals); !settings.set(name, text))
      require(actions[name], "find that step")();
  }
  close();
  std::ofstream(argv[2], std::ios::binary)
      .write(reinterpret_cast<const char *>(main.logits.data()),
             main.logits.size() * sizeof(float));
}
