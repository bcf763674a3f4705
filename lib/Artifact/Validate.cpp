#include "Validate.h"

#include "moe/Artifact/ExpertCache.h"
#include "moe/Artifact/Spirv.h"
#include "moe/Format/Format.h"

#include <algorithm>
#include <limits>
#include <set>

using namespace moe;
using namespace moe::schema;

namespace {

/// Holds any product of a 64-bit and a 32-bit number, and sums of a few.
using Wide = unsigned __int128;

/// Far beyond any memory, and small enough that sizes can be added freely.
constexpr uint64_t maxBytes = uint64_t(1) << 48;
constexpr uint64_t maxInt32 = std::numeric_limits<int32_t>::max();
constexpr uint64_t regionAlignment = 16;
constexpr uint32_t maxGpuThreads = 1024;

Wide wideValue(const Affine &affine, uint32_t tokens) {
  return Wide(affine.per_token()) * tokens + affine.fixed();
}

/// Checks each element, and names the one that fails.
template <typename Elements, typename Check>
Status checkEach(const char *noun, const Elements &elements, Check check) {
  for (uint32_t i = 0; i < elements.size(); ++i)
    if (Status status = check(*elements.Get(i), i); !status)
      return makeError(noun, " ", i, ": ", status.error().message);
  return {};
}

Status checkIndex(const char *noun, uint32_t index, uint32_t count) {
  if (index >= count)
    return makeError("it names ", noun, " ", index, " of ", count);
  return {};
}

/// `tokens` stands for a leading -1, where it is not zero.
Status checkShape(const flatbuffers::Vector<int64_t> &shape, uint32_t tokens) {
  // The FlatBuffers verifier checks the alignment of a vector's length only.
  if (shape.size() &&
      reinterpret_cast<uintptr_t>(shape.Data()) % sizeof(int64_t))
    return makeError("its shape is misaligned");
  Wide bytes = 4;
  for (uint32_t i = 0; i < shape.size(); ++i) {
    int64_t extent = i == 0 && shape[i] == -1 ? tokens : shape[i];
    if (extent <= 0)
      return makeError("dimension ", i, " is ", shape[i]);
    bytes *= extent;
    if (bytes > maxBytes)
      return makeError("its shape is too large");
  }
  return {};
}

Status checkPorts(const char *noun,
                  const flatbuffers::Vector<flatbuffers::Offset<Port>> &ports,
                  uint32_t maxTokens) {
  std::set<std::string_view> names;
  return checkEach(noun, ports, [&](const Port &port, uint32_t) -> Status {
    if (!names.insert(port.name()->string_view()).second)
      return makeError("the name '", port.name()->str(), "' is used twice");
    if (port.type() > ElementType::MAX)
      return makeError("its element type is unknown");
    return checkShape(*port.shape(), maxTokens);
  });
}

Status checkRegion(const Region &region, const Variant &variant,
                   const Affine &workspace) {
  if (region.first_launch() > region.last_launch())
    return makeError("its lifetime ends before it starts");
  MOE_TRY(
      checkIndex("launch", region.last_launch(), variant.launches()->size()));
  // Every term is affine in T, so what holds at both ends holds between.
  for (uint32_t tokens : {variant.min_tokens(), variant.max_tokens()})
    if (wideValue(*region.offset(), tokens) +
            wideValue(*region.size(), tokens) >
        wideValue(workspace, tokens))
      return makeError("it ends past the workspace at ", tokens, " tokens");
  if (region.offset()->fixed() % regionAlignment ||
      region.offset()->per_token() % regionAlignment)
    return makeError("it is not aligned to ", regionAlignment, " bytes");
  return {};
}

Status checkOperand(const Operand &operand, uint32_t launch,
                    const Variant &variant, const Program &program) {
  if (operand.access() > Access::MAX)
    return makeError("its access is unknown");
  bool readOnly =
      operand.space() == Space::Input || operand.space() == Space::Weight;
  if (readOnly && operand.access() != Access::Read)
    return makeError("it writes an input or a weight");
  switch (operand.space()) {
  case Space::Input:
    return checkIndex("input", operand.index(), program.inputs()->size());
  case Space::Output:
    return checkIndex("output", operand.index(), program.outputs()->size());
  case Space::Weight:
    return checkIndex("weight", operand.index(), program.weights()->size());
  case Space::Region: {
    MOE_TRY(checkIndex("region", operand.index(), variant.regions()->size()));
    const Region &region = *variant.regions()->Get(operand.index());
    if (launch < region.first_launch() || launch > region.last_launch())
      return makeError("region ", operand.index(), " is not live");
    return {};
  }
  case Space::Directory:
  case Space::History:
  case Space::Slots:
  case Space::Forecast:
  case Space::Mailbox:
    return program.cache() ? Status() : makeError("there is no cache");
  }
  return makeError("its space is unknown");
}

Status checkCache(const Cache &cache, uint32_t chunkTokens) {
  if (cache.experts() == 0 || cache.experts() > maxInt32 ||
      wideValue(*cache.uses(), 1) == 0 ||
      wideValue(*cache.uses(), chunkTokens) > maxBytes)
    return makeError("its cache's experts or uses are out of range");
  if (cache.slot_bytes() == 0 || cache.slot_bytes() % regionAlignment ||
      Wide(cache.slot_bytes()) * cache.experts() > maxBytes ||
      cache.entry_bytes() > cache.slot_bytes() ||
      cache.history_bytes() < sizeof(HistoryHeader) ||
      cache.forecast_bytes() > maxBytes || cache.mailbox_bytes() > maxBytes)
    return makeError("its cache's sizes are out of range");
  return {};
}

class ExecutableChecker {
public:
  ExecutableChecker(const Executable &executable, uint32_t maxTokens)
      : executable(executable), maxTokens(maxTokens) {}

  Status check() const {
    if (executable.code_kind() > CodeKind::MAX)
      return makeError("its kind of code is unknown; update moec");
    if (!executable.target()->string_view().starts_with(targetPrefix()))
      return makeError("its code does not suit target '",
                       executable.target()->str(), "'");
    if (executable.ptx() && executable.code_kind() != CodeKind::Cubin)
      return makeError("it keeps PTX beside code that is no cubin");
    if (isVulkan())
      MOE_TRY(vulkan::Code::read(
          {executable.code()->data(), executable.code()->size()},
          executable.kernels()->size()));
    if (executable.layers()->size() == 0)
      return makeError("it has no layers");
    MOE_TRY(checkEach(
        "kernel", *executable.kernels(),
        [&](const Kernel &kernel, uint32_t) { return checkKernel(kernel); }));
    MOE_TRY(checkEach("program", *executable.programs(),
                      [&](const Program &program, uint32_t) {
                        return checkProgram(program);
                      }));
    std::set<uint32_t> indices;
    return checkEach("layer entry", *executable.layers(),
                     [&](const Layer &layer, uint32_t) -> Status {
                       if (!indices.insert(layer.index()).second)
                         return makeError("it repeats layer ", layer.index());
                       return checkLayer(layer);
                     });
  }

private:
  bool isCpu() const {
    return executable.code_kind() == CodeKind::SharedObject;
  }

  bool isVulkan() const { return executable.code_kind() == CodeKind::Spirv; }

  std::string_view targetPrefix() const {
    if (isCpu())
      return "cpu";
    if (isVulkan())
      return "vulkan";
    return executable.code_kind() == CodeKind::CodeObject ? "gfx" : "sm_";
  }

  Status checkKernel(const Kernel &kernel) const {
    if (kernel.name()->size() == 0 || executable.code()->size() == 0)
      return makeError("it has no name or no code");
    if (!isCpu() && (kernel.threads() == 0 || kernel.threads() > maxGpuThreads))
      return makeError("it has ", kernel.threads(), " threads");
    if (kernel.shared_bytes() > maxInt32 ||
        kernel.operand_count() >
            (isVulkan() ? vulkan::Parameters::mostOperands : maxOperands))
      return makeError("it has too much shared memory or too many operands");
    if (!kernel.tensor_maps())
      return {};
    if (targetPrefix() != "sm_" || kernel.tensor_maps()->size() > maxTensorMaps)
      return makeError("it has more tensor maps than its target takes");
    return checkEach("tensor map", *kernel.tensor_maps(),
                     [&](const TensorMap &map, uint32_t) -> Status {
                       uint32_t rank = map.dimensions()->size();
                       if (rank == 0 || rank > maxTensorRank)
                         return makeError("it has ", rank, " dimensions");
                       return checkIndex("operand", map.operand(),
                                         kernel.operand_count());
                     });
  }

  Status checkCall(uint32_t kernel, uint32_t operands, const Grid &grid,
                   uint32_t tokens) const {
    MOE_TRY(checkIndex("kernel", kernel, executable.kernels()->size()));
    uint32_t expected = executable.kernels()->Get(kernel)->operand_count();
    if (operands != expected)
      return makeError("it passes ", operands,
                       " operands to a kernel that takes ", expected);
    if (grid.divisor() == 0)
      return makeError("its grid's divisor is zero");
    if (evaluate(grid, tokens) > maxInt32)
      return makeError("its grid is too large");
    return {};
  }

  Status checkWeight(const Weight &weight) const {
    const Format *format = storageFormat(weight);
    if (!format)
      return makeError("its format '", weight.format()->str(),
                       "' is unknown; update moec");
    const auto &shape = *weight.shape();
    MOE_TRY(checkShape(shape, 0));
    if ((shape.size() ? shape[shape.size() - 1] : 1) % format->blockSize)
      return makeError("its rows are not whole ", format->name, " blocks");
    if (const Slice *slice = weight.slice())
      if (shape.size() == 0 || slice->first() + shape[0] > slice->experts() ||
          (shape.size() == 1 && format->blockSize > 1))
        return makeError("it is no slice of ", slice->experts(), " experts");
    const Packing *packing = weight.packing();
    if (weight.offloaded() && (packing || shape.size() != 3))
      return makeError("it is offloaded, but is packed or holds no experts");
    if (weight.column_major() && !weight.turned() &&
        (packing || weight.offloaded()))
      return makeError("it is packed or offloaded, but is not turned");
    if (!packing)
      return {};
    if (packing->slabs() == 0 || packing->slabs() > maxInt32 ||
        weightBytes(weight) % packing->slabs())
      return makeError("it cannot be cut into ", packing->slabs(), " slabs");
    if (packing->packed_slab_bytes() == 0 ||
        Wide(packing->packed_slab_bytes()) * packing->slabs() > maxBytes)
      return makeError("its packed size is out of range");
    return checkCall(packing->kernel(), 2, *packing->grid(), packing->slabs());
  }

  Status checkVariant(const Variant &variant, const Program &program) const {
    MOE_TRY(checkEach(
        "region", *variant.regions(), [&](const Region &region, uint32_t) {
          return checkRegion(region, variant, *program.workspace());
        }));
    return checkEach("launch", *variant.launches(),
                     [&](const Launch &launch, uint32_t position) -> Status {
                       MOE_TRY(checkCall(launch.kernel(),
                                         launch.operands()->size(),
                                         *launch.grid(), variant.max_tokens()));
                       return checkEach("operand", *launch.operands(),
                                        [&](const Operand &operand, uint32_t) {
                                          return checkOperand(operand, position,
                                                              variant, program);
                                        });
                     });
  }

  Status checkProgram(const Program &program) const {
    MOE_TRY(checkPorts("input", *program.inputs(), maxTokens));
    MOE_TRY(checkPorts("output", *program.outputs(), maxTokens));
    MOE_TRY(checkEach(
        "weight", *program.weights(),
        [&](const Weight &weight, uint32_t) { return checkWeight(weight); }));
    uint32_t chunk = program.chunk_tokens();
    if (chunk == 0 || chunk > maxTokens)
      return makeError("its chunks have ", chunk, " of ", maxTokens, " tokens");
    if (wideValue(*program.workspace(), chunk) > maxBytes)
      return makeError("its workspace is too large");
    if (program.cache() && isCpu())
      return makeError("it has a cache, which only a GPU has");
    if (program.cache())
      MOE_TRY(checkCache(*program.cache(), chunk));
    if (program.cache() && !findOffloaded(program))
      return makeError("it has a cache, but no offloaded weight");
    uint32_t covered = 0;
    MOE_TRY(checkEach("variant", *program.variants(),
                      [&](const Variant &variant, uint32_t) -> Status {
                        if (variant.min_tokens() != covered + 1 ||
                            variant.max_tokens() <= covered ||
                            variant.max_tokens() > chunk)
                          return makeError("it serves ", variant.min_tokens(),
                                           " to ", variant.max_tokens(),
                                           " tokens, where ", covered + 1,
                                           " to ", chunk, " are left");
                        covered = variant.max_tokens();
                        return checkVariant(variant, program);
                      }));
    if (covered != chunk)
      return makeError("no variant serves ", covered + 1, " tokens");
    return {};
  }

  Status checkLayer(const Layer &layer) const {
    const auto &programs = *executable.programs();
    MOE_TRY(checkIndex("program", layer.program(), programs.size()));
    uint32_t weights = programs[layer.program()]->weights()->size();
    if (layer.tensors()->size() != weights)
      return makeError("it has ", layer.tensors()->size(), " tensors for ",
                       weights, " weights");
    return {};
  }

  const Executable &executable;
  uint32_t maxTokens;
};

} // namespace

Status moe::validate(const schema::Artifact &artifact) {
  if (artifact.max_tokens() == 0 || artifact.max_tokens() > maxInt32)
    return makeError("its token limit is ", artifact.max_tokens());
  if (artifact.executables()->size() == 0)
    return makeError("it has no executable");
  return checkEach(
      "executable", *artifact.executables(),
      [&](const Executable &executable, uint32_t position) -> Status {
        MOE_TRY(ExecutableChecker(executable, artifact.max_tokens()).check());
        if (const Executable *host = executable.host()) {
          Status valid = ExecutableChecker(*host, UINT16_MAX).check();
          if (valid = valid ? checkHost(executable) : valid; !valid)
            return makeError("its host: ", valid.error().message);
        }
        if (position == 0)
          return {};
        return checkAgreement(*artifact.executables()->Get(0), executable);
      });
}
