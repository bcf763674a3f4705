#include "moe/Artifact/Ptx.h"

#include <zlib.h>

using namespace moe;

Status moe::keepPtx(schema::ExecutableT &executable, std::string_view ptx) {
  uLongf bytes = compressBound(ptx.size());
  executable.ptx.resize(bytes);
  if (int code =
          compress(executable.ptx.data(), &bytes,
                   reinterpret_cast<const Bytef *>(ptx.data()), ptx.size()))
    return makeError("cannot compress the PTX: ", zError(code));
  executable.ptx.resize(bytes);
  executable.ptx_bytes = ptx.size();
  return {};
}

Result<std::string> moe::readKeptPtx(const schema::Executable &executable) {
  constexpr uint64_t bestRatioOfDeflate = 1032;
  const flatbuffers::Vector<uint8_t> &packed = *executable.ptx();
  uLongf bytes = executable.ptx_bytes();
  if (bytes <= packed.size() * bestRatioOfDeflate) {
    std::string ptx(bytes, '\0');
    if (uncompress(reinterpret_cast<Bytef *>(ptx.data()), &bytes, packed.data(),
                   packed.size()) == Z_OK &&
        bytes == ptx.size())
      return ptx;
  }
  return makeError("the artifact's PTX is damaged; compile the model again");
}
