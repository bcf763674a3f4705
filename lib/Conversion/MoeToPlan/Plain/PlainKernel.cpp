#include "PlainKernel.h"

#include "../Strides.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/KernelGen/Encodings/Decode.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

static constexpr int gpuThreads = 256;
/// Enough work to pay for handing a block to a thread.
static constexpr int64_t cpuBlockCost = 16384;
/// Beyond this, each block takes more indices.
static constexpr int64_t maxBlocks = 1 << 20;

Placed allocateTensor(PlanBuilder &builder, StringRef name,
                      RankedTensorType type) {
  return {type,
          getDenseStorage(builder.allocate(name, getDenseBytes(type)), type)};
}

Placed placeResult(PlanBuilder &builder, Value result) {
  RankedTensorType type = getTensorType(result);
  return {type, getDenseStorage(builder.getDestination(result), type)};
}

Vals extend(Index row, Index rest) {
  Vals index(row);
  llvm::append_range(index, rest);
  return index;
}

Val fold(Val count, Val initial, function_ref<Val(Val, Val)> step) {
  return forRange(0, wide(count), 1, {initial}, [&](Val i, const Vals &last) {
    return Vals{step(last[0], i)};
  })[0];
}

static Val sizeOf(int64_t size, Val tokens) {
  return wide(size == kTokens ? tokens : size);
}

Val TensorRef::size(int dim) const {
  return sizeOf(placed.type.getDimSize(dim < 0 ? dim + rank() : dim), tokens);
}

Val TensorRef::address(Index index) const {
  Val offset = wide(placed.storage.offset);
  for (auto [position, stride] : llvm::zip(index, placed.storage.strides))
    offset = offset + wide(position) * stride;
  return base + offset;
}

Val TensorRef::operator()(Index index) const {
  Type element = placed.type.getElementType();
  if (element.isF32() || element.isInteger())
    return load(element, address(index));
  return decodeElement(*getFormat(element), address(index.drop_back()),
                       convert(index.back(), i32()));
}

Val TensorRef::repeated(Index index, ArrayRef<int64_t> to) const {
  Vals own;
  for (auto [position, size, full] :
       llvm::zip(index.take_back(rank()), placed.type.getShape(),
                 to.take_back(rank())))
    own.push_back(size == full ? position : convert(position, i32()) % size);
  return (*this)(own);
}

void TensorRef::store(Index index, Val value) const {
  gen::store(value, address(index));
}

const TensorRef &PlainKernel::add(const Placed &placed, plan::Access access) {
  return *operands.emplace_back(new TensorRef(placed, access));
}

const TensorRef &PlainKernel::read(Value value) {
  return add({getTensorType(value), builder.getStrided(value)},
             plan::Access::Read);
}

const TensorRef &PlainKernel::readDense(Value value) {
  RankedTensorType type = getTensorType(value);
  return add({type, getDenseStorage(builder.getDense(value), type)},
             plan::Access::Read);
}

const TensorRef &PlainKernel::write(Value result) {
  return add(placeResult(builder, result), plan::Access::Write);
}

const TensorRef &PlainKernel::scratch(StringRef purpose, Type element,
                                      ArrayRef<int64_t> shape) {
  return add(
      allocateTensor(builder, purpose, RankedTensorType::get(shape, element)),
      plan::Access::Scratch);
}

static Vals unflatten(Val item, ArrayRef<int64_t> shape) {
  Vals index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;) {
    index[dim] = wide(dim == 0 ? item : item % shape[dim]);
    if (dim > 0)
      item = item / shape[dim];
  }
  return index;
}

void PlainKernel::launch(ArrayRef<int64_t> domain, int64_t cost,
                         function_ref<void(Index)> body) {
  // A GPU thread takes an index, and a CPU thread whole rows of them.
  bool isGPU = builder.getTarget().isGPU();
  bool takesRows = !isGPU && domain.size() > 1;
  ArrayRef<int64_t> items = domain.drop_back(takesRows);
  bool perToken = !items.empty() && items.front() == kTokens;
  int64_t count = llvm::product_of(items.drop_front(perToken));
  int64_t perBlock =
      isGPU ? gpuThreads
            : std::max<int64_t>(1, cpuBlockCost / cost /
                                       (takesRows ? domain.back() : 1));

  int64_t most = count * (perToken ? builder.getMaxTokens() : 1);
  int64_t mostBlocks = llvm::divideCeilSigned(most, perBlock);
  plan::Grid grid = plan::Grid::constant(std::min(mostBlocks, maxBlocks));
  if (perToken && count <= INT32_MAX && mostBlocks <= INT32_MAX / gpuThreads)
    grid = {.perToken = count, .divisor = perBlock};

  auto emit = [&](Launch &launch, Val tokens) {
    for (const auto &operand : operands) {
      operand->base =
          launch.use(operand->placed.storage.memory, operand->access);
      operand->tokens = tokens;
    }
    auto runItem = [&](Val item) {
      // 64-bit division is slow, and NVIDIA's Vulkan driver gets `% 2` wrong.
      Vals index =
          unflatten(most <= INT32_MAX ? convert(item, i32()) : item, items);
      if (!takesRows)
        return body(index);
      forRange(wide(domain.back()),
               [&](Val column) { body(extend(index, column)); });
    };
    Val total = wide(count) * (perToken ? tokens : 1);
    Val block = wide(blockId());
    Val blocks = wide(blockCount());
    if (isGPU)
      return forRange(block * gpuThreads + threadId(), total,
                      blocks * gpuThreads, runItem);
    Val share = ceilDiv(total, blocks);
    forRange(block * share, min((block + 1) * share, total), 1, runItem);
  };
  builder.launch({builder.getLoc(),
                  name,
                  {{.threads = isGPU ? gpuThreads : 1}},
                  grid,
                  emit});
}

} // namespace moe
