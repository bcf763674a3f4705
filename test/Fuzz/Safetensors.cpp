// The input is config.json, a null byte, an index or nothing, a null byte, and
// a safetensors file.

#include "Fuzzer.h"

static std::string_view takeText(std::string_view &input) {
  std::string_view text = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(text.size() + 1, input.size()));
  return text;
}

moe::Status moe::fuzz::exercise(std::string_view input) {
  writeFile("config.json", takeText(input));
  std::string_view index = takeText(input);
  if (!index.empty())
    writeFile("model.safetensors.index.json", index);
  writeFile(index.empty() ? "model.safetensors" : "shard", input);
  return exerciseModel(getFolder());
}
