// The dialect's verifiers have checked that every number fits its field.

#include "Serialize.h"

#include "moe/Dialect/Kern/Kernel.h"
#include "moe/Dialect/Plan/PlanOps.h"

using namespace mlir;
using namespace moe::plan;

namespace moe {

template <typename Table>
static Table &append(std::vector<std::unique_ptr<Table>> &tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

static std::unique_ptr<schema::Affine> serialize(AffineAttr bytes) {
  return std::make_unique<schema::Affine>(bytes.getFixed(),
                                          bytes.getPerToken());
}

static std::unique_ptr<schema::Grid> serialize(GridAttr grid) {
  return std::make_unique<schema::Grid>(grid.getPerToken(), grid.getDivisor(),
                                        grid.getMultiplier(), grid.getFixed());
}

static schema::Access serialize(Access access) {
  if (access == Access::Read)
    return schema::Access::Read;
  return access == Access::Write ? schema::Access::Write
                                 : schema::Access::Scratch;
}

static schema::ElementType serialize(Type element) {
  if (element.isF16())
    return schema::ElementType::F16;
  if (element.isBF16())
    return schema::ElementType::BF16;
  return element.isF32() ? schema::ElementType::F32 : schema::ElementType::I32;
}

namespace {

class Serializer {
public:
  explicit Serializer(schema::ExecutableT &executable)
      : executable(executable) {}

  void add(func::FuncOp function, const Target &target) {
    symbols[function.getSymNameAttr()] = executable.kernels.size();
    kern::LaunchFacts facts = kern::getLaunchFacts(function);
    schema::KernelT &kernel = append(executable.kernels);
    kernel.name = function.getName();
    kernel.operand_count = function.getNumArguments() - 1;
    kernel.threads = facts.threads;
    kernel.shared_bytes = facts.sharedBytes;
    kernel.persistent = facts.persistent;
    kernel.is_paired = facts.persistent && facts.residentBlocks > 1;
    kernel.awaits_predecessor = target.has(Target::DependentLaunch) &&
                                kern::awaitsPredecessor(function);
    for (unsigned operand : llvm::seq(kernel.operand_count)) {
      auto dimensions = kern::getTensorMap(function, operand);
      if (dimensions.empty())
        continue;
      schema::TensorMapT &map = append(kernel.tensor_maps);
      map.operand = operand;
      for (auto [extent, strideBytes, box, extentPerToken] : dimensions)
        map.dimensions.emplace_back(schema::Affine(extent, extentPerToken),
                                    strideBytes, box);
    }
  }

  void add(ProgramOp op) {
    symbols[op.getSymNameAttr()] = executable.programs.size();
    schema::ProgramT &program = append(executable.programs);
    for (InputOp port : op.getOps<InputOp>())
      addPort(port, schema::Space::Input, program.inputs);
    for (OutputOp port : op.getOps<OutputOp>())
      addPort(port, schema::Space::Output, program.outputs);
    for (plan::WeightOp weight : op.getOps<plan::WeightOp>())
      fill(declare(weight, schema::Space::Weight, program.weights), weight);
    for (CacheOp cache : op.getOps<CacheOp>())
      program.cache = declare(cache);
    for (VariantOp variant : op.getOps<VariantOp>())
      fill(append(program.variants), variant);
    program.chunk_tokens = op.getChunkTokens();
    program.workspace = serialize(op.getWorkspaceAttr());
  }

  void add(LayerOp op) {
    schema::LayerT &layer = append(executable.layers);
    layer.index = op.getIndex();
    layer.program = symbols.lookup(op.getProgramAttr().getAttr());
    for (StringRef tensor : op.getTensors().getAsValueRange<StringAttr>())
      layer.tensors.emplace_back(tensor);
  }

private:
  template <typename Table>
  Table &declare(Value memory, schema::Space space,
                 std::vector<std::unique_ptr<Table>> &tables) {
    places[memory] = {space, tables.size()};
    return append(tables);
  }

  std::unique_ptr<schema::CacheT> declare(CacheOp op) {
    places[op.getDirectory()] = {schema::Space::Directory, 0};
    places[op.getHistory()] = {schema::Space::History, 0};
    places[op.getSlots()] = {schema::Space::Slots, 0};
    places[op.getForecast()] = {schema::Space::Forecast, 0};
    places[op.getMailbox()] = {schema::Space::Mailbox, 0};
    auto cache = std::make_unique<schema::CacheT>();
    cache->experts = op.getExperts();
    cache->uses = serialize(op.getUses());
    cache->slot_bytes = op.getSlotBytes();
    cache->entry_bytes = op.getEntryBytes();
    cache->history_bytes = op.getHistoryBytes();
    cache->forecast_bytes = op.getForecastBytes();
    cache->mailbox_bytes = op.getMailboxBytes();
    return cache;
  }

  template <typename PortOp>
  void addPort(PortOp op, schema::Space space,
               std::vector<std::unique_ptr<schema::PortT>> &ports) {
    schema::PortT &port = declare(op, space, ports);
    RankedTensorType type = op.getTensorType();
    port.name = op.getName();
    port.type = serialize(type.getElementType());
    for (int64_t size : type.getShape())
      port.shape.push_back(ShapedType::isDynamic(size) ? -1 : size);
  }

  void fill(schema::WeightT &weight, plan::WeightOp op) const {
    weight.format = op.getFormat();
    weight.shape = op.getShape().vec();
    weight.offloaded = op.getOffloaded();
    weight.column_major = op.getColumnMajor();
    weight.turned = op.getTurned();
    if (op.getFirstExpert())
      weight.slice = std::make_unique<schema::Slice>(
          op.getFirstExpertAttr().getInt(), op.getSourceExpertsAttr().getInt());
    PackingAttr packing = op.getPackingAttr();
    if (!packing)
      return;
    weight.packing = std::make_unique<schema::PackingT>();
    weight.packing->kernel =
        symbols.lookup(packing.getKernel().getLeafReference());
    weight.packing->grid = serialize(packing.getGrid());
    weight.packing->slabs = packing.getSlabs();
    weight.packing->packed_slab_bytes = packing.getSlabBytes();
    weight.packing->scattered = packing.getScattered();
  }

  void fill(schema::VariantT &variant, VariantOp op) {
    variant.min_tokens = op.getMinTokens();
    variant.max_tokens = op.getMaxTokens();
    for (BufferOp buffer : op.getOps<BufferOp>()) {
      schema::RegionT &region =
          declare(buffer, schema::Space::Region, variant.regions);
      region.name = buffer.getName();
      region.offset = serialize(buffer.getOffsetAttr());
      region.size = serialize(buffer.getSize());
      region.first_launch = UINT32_MAX;
    }
    DenseSet<std::pair<Operation *, Device>> waits;
    for (LaunchOp launch : op.getOps<LaunchOp>()) {
      if (launch.getDevice() != Device::Target)
        waits.insert({findWaiter(launch), launch.getDevice()});
      // The mailbox starts it, and not the caller.
      if (launch.getDevice() == Device::Host)
        continue;
      uint32_t position = variant.launches.size();
      schema::LaunchT &entry = append(variant.launches);
      fill(entry, launch);
      entry.awaits_link = waits.contains({launch, Device::Link});
      entry.awaits_host = waits.contains({launch, Device::Host});
      for (Value memory : launch->getOperands()) {
        auto [space, index] = places.lookup(memory);
        if (space != schema::Space::Region)
          continue;
        schema::RegionT &region = *variant.regions[index];
        region.last_launch = position;
        region.first_launch = std::min(region.first_launch, region.last_launch);
      }
    }
  }

  void fill(schema::LaunchT &launch, LaunchOp op) const {
    launch.kernel = symbols.lookup(op.getKernel().getLeafReference());
    launch.grid = serialize(op.getGridAttr());
    launch.on_link = op.getDevice() == Device::Link;
    for (auto [position, memory] : llvm::enumerate(op.getArguments())) {
      auto [space, index] = places.lookup(memory);
      launch.operands.emplace_back(space, serialize(op.getAccess(position)),
                                   index);
    }
  }

  schema::ExecutableT &executable;
  /// The index of each kernel and program.
  DenseMap<StringAttr, uint32_t> symbols;
  DenseMap<Value, std::pair<schema::Space, uint32_t>> places;
};

} // namespace

void serializePlan(ModuleOp module, const Target &target,
                   schema::ExecutableT &executable) {
  Serializer serializer(executable);
  auto kernels = module.lookupSymbol<ModuleOp>(kernelsModuleName);
  for (func::FuncOp kernel : kernels.getOps<func::FuncOp>())
    serializer.add(kernel, target);
  for (ProgramOp program : module.getOps<ProgramOp>())
    serializer.add(program);
  for (LayerOp layer : module.getOps<LayerOp>())
    serializer.add(layer);
}

} // namespace moe
