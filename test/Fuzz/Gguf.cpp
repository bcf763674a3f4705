// The input is a GGUF file. If it says that it is split, it is both shards.

#include "Fuzzer.h"

moe::Status moe::fuzz::exercise(std::string_view input) {
  if (input.find("split.count") != std::string_view::npos)
    writeFile("model-00002-of-00002.gguf", input);
  return exerciseModel(writeFile("model-00001-of-00002.gguf", input));
}
