// Gives the tests `Format::decode`. With no arguments, lists ggml's formats.

#include "moe/Format/Format.h"
#include "moe/Support/MappedFile.h"
#include "moe/Support/Npy.h"
#include "moe/Support/OutputFiles.h"

#include <iostream>

using namespace moe;

static Status run(const std::vector<std::string> &arguments) {
  if (arguments.empty()) {
    for (const Format &format : allFormats())
      if (format.ggmlType != noGgmlType)
        std::cout << format.name << ' ' << format.ggmlType << '\n';
    return {};
  }
  const Format *format = findFormat(arguments[0]);
  if (!format || arguments.size() != 3)
    return makeError("usage: moe-test-decode [FORMAT blocks.bin values.npy]");
  Result<MappedFile> file = MappedFile::open(arguments[1]);
  MOE_TRY(file);
  std::vector<float> values(file->bytes().size() / format->blockBytes *
                            format->blockSize);
  format->decode(file->bytes().data(), values);
  int64_t shape[] = {std::ssize(values)};
  return writeFileAtomically(arguments[2], encodeNpy(shape, values));
}

int main(int argc, char **argv) {
  Status status = run({argv + 1, argv + argc});
  if (!status)
    std::cerr << status.error().message << '\n';
  return status ? 0 : 1;
}
