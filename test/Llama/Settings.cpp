#include "Settings.h"

#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>

/// The mode is named as in --load-mode.
template <typename Parameters>
static void setLoadMode(Parameters &loading, const std::string &mode) {
  if constexpr (requires { loading.use_mmap; }) {
    loading.use_mmap = mode.starts_with("mmap");
    loading.use_mlock = mode.ends_with("mlock");
    loading.use_direct_io = mode == "dio";
  } else {
    using Mode = decltype(loading.load_mode);
    loading.load_mode =
        std::map<std::string, Mode>{
            {"none", Mode::LLAMA_LOAD_MODE_NONE},
            {"mlock", Mode::LLAMA_LOAD_MODE_MLOCK},
            {"mmap+mlock", Mode::LLAMA_LOAD_MODE_MMAP_MLOCK},
            {"dio", Mode::LLAMA_LOAD_MODE_DIRECT_IO}}
            .at(mode);
  }
}

template <typename Parameters>
static void setExpertCache(Parameters &running, size_t bytes, float cpuShare) {
  if constexpr (requires { running.moe_cache_size; }) {
    running.moe_cache_size = bytes;
    running.moe_cache_cpu_share = cpuShare;
  } else {
    std::cerr << "this llama.cpp has no cache of experts\n";
    std::_Exit(77);
  }
}

Settings::Settings() {
  loading.n_gpu_layers = 0;
  running.n_ctx = running.n_batch = 256;
  running.n_ubatch = 64;
  running.n_threads = running.n_threads_batch = 1;
}

bool Settings::set(const std::string &name, const std::string &value) {
  char *rest = nullptr;
  int number = std::strtol(value.c_str(), &rest, 10);
  std::map<std::string, std::function<void()>> setters = {
      {"gpu-layers", [&] { loading.n_gpu_layers = number; }},
      {"devices",
       [&] {
         std::istringstream names(value);
         for (std::string device; getline(names, device, ',');)
           devices.push_back(ggml_backend_dev_by_name(device.c_str()));
         devices.push_back(nullptr);
         loading.devices = devices.data();
       }},
      {"split",
       [&] {
         loading.split_mode =
             value == "none" ? LLAMA_SPLIT_MODE_NONE : LLAMA_SPLIT_MODE_TENSOR;
       }},
      {"main-gpu", [&] { loading.main_gpu = number; }},
      {"on-cpu",
       [&] {
         pattern = value;
         places[0] = {pattern.c_str(), ggml_backend_cpu_buffer_type()};
         loading.tensor_buft_overrides = places;
       }},
      {"load-mode", [&] { setLoadMode(loading, value); }},
      {"repack", [&] { loading.use_extra_bufts = number; }},
      {"no-host", [&] { loading.no_host = true; }},
      {"check-tensors", [&] { loading.check_tensors = true; }},
      {"measure-only",
       [&] {
         setLoadMode(loading, "none");
         loading.no_alloc = true;
       }},
      {"experts-used",
       [&] {
         keys[0] = {LLAMA_KV_OVERRIDE_TYPE_INT, "llama.expert_used_count"};
         keys[0].val_i64 = number;
         loading.kv_overrides = keys;
       }},
      {"numa", [] { llama_numa_init(GGML_NUMA_STRATEGY_DISTRIBUTE); }},

      {"threads",
       [&] { running.n_threads = running.n_threads_batch = number; }},
      {"batch",
       [&] {
         running.n_ctx = running.n_batch = 256 + (running.n_ubatch = number);
       }},
      {"sequences", [&] { running.n_seq_max = number; }},
      {"kv-unified", [&] { running.kv_unified = true; }},
      {"flash",
       [&] { running.flash_attn_type = llama_flash_attn_type(number); }},
      {"q8-keys", [&] { running.type_k = GGML_TYPE_Q8_0; }},
      {"no-kv-offload", [&] { running.offload_kqv = false; }},
      {"no-op-offload", [&] { running.op_offload = false; }},
      {"embeddings", [&] { running.embeddings = true; }},
      // KIBIBYTES+CPU_SHARE
      {"moe-cache", [&] {
         setExpertCache(running, size_t(number) << 10,
                        std::strtof(rest, nullptr));
       }}};

  auto setter = setters.find(name);
  if (setter != setters.end())
    setter->second();
  return setter != setters.end();
}
