#include "Validate.h"

#include <array>
#include <bit>
#include <cstring>
#include <zlib.h>

using namespace moe;

namespace {

using Magic = std::array<uint8_t, 8>;
constexpr Magic artifactMagic = {0x89, 'M', 'O', 'E', '\r', '\n', 0x1a, '\n'};
/// Each version only adds to the last, but a runtime must not ignore what it
/// adds.
constexpr uint32_t formatVersion = 2;

struct Header {
  Magic magic;
  uint32_t version;
  uint32_t payloadCrc32;
  uint64_t payloadBytes;
};
static_assert(sizeof(Header) == 24 &&
              std::endian::native == std::endian::little);

uint32_t checksum(std::span<const uint8_t> bytes) {
  return crc32_z(0, bytes.data(), bytes.size());
}

Result<std::span<const uint8_t>> findPayload(std::span<const uint8_t> file) {
  if (file.size() < sizeof(Magic) ||
      !std::equal(artifactMagic.begin(), artifactMagic.end(), file.begin()))
    return makeError("not a moec artifact; make one with moe-compile");
  if (file.size() < sizeof(Header))
    return makeError("the artifact is truncated inside its header");
  Header header;
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version == 0 || header.version > formatVersion)
    return makeError("the artifact has format version ", header.version,
                     " and this runtime reads versions 1 to ", formatVersion,
                     "; update moec or compile the model again");
  std::span payload = file.subspan(sizeof header);
  if (payload.size() != header.payloadBytes)
    return makeError(
        "the artifact is ",
        payload.size() < header.payloadBytes ? "truncated" : "damaged",
        ": its header promises ", header.payloadBytes, " bytes and ",
        payload.size(), " follow; compile the model again");
  if (checksum(payload) != header.payloadCrc32)
    return makeError("the artifact is damaged: its checksum does not match; "
                     "compile the model again");
  return payload;
}

Status verifyPayload(std::span<const uint8_t> payload) {
  if (payload.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    return makeError("the artifact is malformed: it is larger than 2 GiB");
  flatbuffers::Verifier verifier(payload.data(), payload.size());
  if (!schema::VerifyArtifactBuffer(verifier))
    return makeError("the artifact is malformed: it does not fit the schema");
  if (Status valid = validate(*schema::GetArtifact(payload.data())); !valid)
    return makeError("the artifact is malformed: ", valid.error().message);
  return {};
}

} // namespace

Result<std::vector<uint8_t>>
moe::sealArtifact(const schema::ArtifactT &artifact) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Artifact::Pack(builder, &artifact));
  std::span<const uint8_t> payload(builder.GetBufferPointer(),
                                   builder.GetSize());
  MOE_TRY(verifyPayload(payload));

  Header header{artifactMagic, formatVersion, checksum(payload),
                payload.size()};
  std::vector<uint8_t> file(sizeof header + payload.size());
  std::memcpy(file.data(), &header, sizeof header);
  std::memcpy(file.data() + sizeof header, payload.data(), payload.size());
  return file;
}

Result<Artifact> Artifact::open(std::span<const uint8_t> file) {
  auto payload = findPayload(file);
  MOE_TRY(payload);
  Artifact artifact;
  artifact.payload.assign(payload->begin(), payload->end());
  MOE_TRY(verifyPayload(artifact.payload));
  return artifact;
}
