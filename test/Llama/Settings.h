#ifndef MOE_TEST_LLAMA_SETTINGS_H
#define MOE_TEST_LLAMA_SETTINGS_H

#include <llama.h>

#include <string>
#include <vector>

/// What the flags of llama.cpp's programs set.
class Settings {
public:
  Settings();

  /// False if `name` is no setting. Exits with 77 if this llama.cpp lacks it.
  bool set(const std::string &name, const std::string &value);

  llama_model_params loading = llama_model_default_params();
  llama_context_params running = llama_context_default_params();

private:
  llama_model_kv_override keys[2] = {};
  llama_model_tensor_buft_override places[2] = {};
  std::string pattern;
  std::vector<ggml_backend_dev_t> devices;
};

#endif // MOE_TEST_LLAMA_SETTINGS_H
