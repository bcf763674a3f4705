#include "PortFiles.h"

#include "moe/Support/Npy.h"

#include <algorithm>

using namespace moe;

PortFile PortFile::parse(const std::string &text) {
  size_t end = text.find_first_of("=/");
  if (end == std::string::npos || text[end] == '/')
    return {"", text};
  return {text.substr(0, end), text.substr(end + 1)};
}

Result<std::vector<std::string>>
moe::assignFiles(const std::vector<PortFile> &files,
                 const std::vector<moe_tensor> &ports, const char *role) {
  std::vector<std::string> paths(ports.size());
  for (const PortFile &file : files) {
    auto port = std::ranges::find_if(ports, [&](const moe_tensor &candidate) {
      return file.port.empty() || file.port == candidate.name;
    });
    if (port == ports.end()) {
      std::string names;
      for (const moe_tensor &known : ports)
        names += (names.empty() ? "" : ", ") + std::string(known.name);
      return makeError("the layer has no ", role, " '", file.port, "'; it has ",
                       names.empty() ? "none" : names);
    }
    std::string &path = paths[port - ports.begin()];
    if (!path.empty())
      return makeError(role, " ", port->name, " is given twice");
    if (file.path.empty())
      return makeError(role, " ", port->name, " has an empty file name");
    path = file.path;
  }
  return paths;
}

static bool holdsIds(const moe_tensor &port) {
  return std::string_view(port.type) == "i32";
}

static Result<NpyArray<uint8_t>>
readInput(const std::string &path, const moe_tensor &port, uint32_t maxTokens) {
  if (holdsIds(port)) {
    auto ids = readNpy<int32_t>(path, {port.shape, port.rank}, maxTokens);
    MOE_TRY(ids);
    return NpyArray<uint8_t>{ids->shape, toBytes<int32_t>(ids->values)};
  }
  auto floats = readNpy<float>(path, {port.shape, port.rank}, maxTokens);
  MOE_TRY(floats);
  Result<Bytes> bytes = encodeFloats(port.type, floats->values);
  if (!bytes)
    return makeError(path, ": ", bytes.error().message, ", the type of input ",
                     port.name);
  return NpyArray<uint8_t>{floats->shape, std::move(*bytes)};
}

static std::string optionFor(const std::string &input) {
  if (input == "ids")
    return "--ids FILE";
  if (input == "route_weights")
    return "--route-weights FILE";
  return "--input " + input + "=FILE";
}

Result<Batch> moe::readBatch(const std::vector<PortFile> &files,
                             const std::vector<moe_tensor> &ports,
                             uint32_t maxTokens) {
  auto paths = assignFiles(files, ports, "input");
  MOE_TRY(paths);
  // A graph whose sizes are all fixed runs as one token.
  Batch batch{1, {}};
  const char *tokensFrom = nullptr;
  for (size_t i = 0; i < ports.size(); ++i) {
    const moe_tensor &port = ports[i];
    const std::string &path = (*paths)[i];
    if (path.empty())
      return makeError("input ", port.name, " is missing; give ",
                       optionFor(port.name));
    auto array = readInput(path, port, maxTokens);
    MOE_TRY(array);
    batch.inputs.push_back(std::move(array->values));
    if (!hasTokenCount(port))
      continue;
    int64_t tokens = array->shape[0];
    if (tokensFrom && tokens != batch.tokens)
      return makeError("input ", port.name, " has ", tokens, " tokens, but ",
                       tokensFrom, " has ", batch.tokens);
    batch.tokens = tokens;
    tokensFrom = port.name;
  }
  return batch;
}

std::string moe::encodeOutput(const moe_tensor &port, uint32_t tokens,
                              const Bytes &contents) {
  std::vector<int64_t> shape(port.shape, port.shape + port.rank);
  if (hasTokenCount(port))
    shape[0] = tokens;
  return holdsIds(port) ? encodeNpy(shape, fromBytes<int32_t>(contents))
                        : encodeNpy(shape, decodeFloats(port.type, contents));
}
