// Pointers and accesses, also those of cooperative matrices.

#include "Shader.h"

#include "moe/KernelGen/Builder/Cramped.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace moe::gen;

namespace moe::vulkan {
namespace {

constexpr int pieceBytes = 16;
using spirv::MemoryAccess;

spirv::MemoryAccessAttr flagsOf(MemoryAccess flags) {
  return builder().getAttr<spirv::MemoryAccessAttr>(flags);
}

/// A load or a store, cut into the widest parts that its alignment allows.
class Access {
public:
  Access(const Shader &shader, Val address, Type data, int alignment)
      : shader(shader), address(address),
        isShared(address.type().isInteger(32)), bytes(byteSize(data)),
        element(getElementTypeOrSelf(data)),
        partBytes(std::gcd(bytes, std::min(alignment, pieceBytes))) {
    if (isShared && partBytes == 8)
      partBytes = 4;
  }

  /// Shared memory is an array of words.
  bool exists() const { return !isShared || partBytes >= 4; }

  Lanes load() const {
    Lanes units;
    for (int first = 0; first < bytes; first += partBytes) {
      Value part =
          spirv::LoadOp::create(builder(), locate(first), flags(), alignment());
      for (int32_t i = 0; i < unitsInPart(); ++i)
        units.push_back({unitsInPart() == 1 ? part
                                            : spirv::CompositeExtractOp::create(
                                                  builder(), part, i)});
    }
    return regroup(units, unit(), element);
  }

  void store(ArrayRef<Lane> lanes) const {
    SmallVector<Value> units;
    for (Lane each : regroup(lanes, element, unit()))
      units.push_back(each.value.value());
    for (int first = 0; first < bytes; first += partBytes) {
      auto own = ArrayRef(units).slice(first / byteSize(unit()), unitsInPart());
      Value part =
          own.size() == 1
              ? own.front()
              : spirv::CompositeConstructOp::create(builder(), partType(), own);
      spirv::StoreOp::create(builder(), locate(first), part, flags(),
                             alignment());
    }
  }

private:
  Type unit() const { return integer(8 * std::min(partBytes, 4)); }
  int unitsInPart() const { return std::max(1, partBytes / 4); }
  Type partType() const { return vectorOf(unitsInPart(), unit()); }

  Value locate(int offset) const {
    if (isShared)
      return partBytes == pieceBytes ? shader.locatePiece(address + offset)
                                     : shader.locateWord(address + offset);
    auto pointer = spirv::PointerType::get(
        partType(), spirv::StorageClass::PhysicalStorageBuffer);
    return spirv::ConvertUToPtrOp::create(builder(), pointer,
                                          (address + offset).value());
  }

  /// A barrier orders only what is not private.
  spirv::MemoryAccessAttr flags() const {
    if (isShared)
      return flagsOf(MemoryAccess::NonPrivatePointer);
    return flagsOf(shader.sharesGlobalMemory
                       ? MemoryAccess::Aligned | MemoryAccess::NonPrivatePointer
                       : MemoryAccess::Aligned);
  }
  IntegerAttr alignment() const {
    return isShared ? IntegerAttr() : builder().getI32IntegerAttr(partBytes);
  }

  const Shader &shader;
  Val address;
  bool isShared;
  int bytes;
  Type element;
  int partBytes;
};

/// From a known stride, a driver keeps each row's offset in a register.
Value strideOf(uint32_t pitch, Val address, const Target &target) {
  Val stride = pitch / pieceBytes;
  return (isCramped(target) ? stride + hiddenZero(address) : stride).value();
}

} // namespace

std::optional<Lanes> lowerMemoryOp(Operation *any, Operands operands,
                                   const Shader &shader) {
  auto operand = [&](size_t index) { return operands[index].front().value; };
  using Layout = spirv::CooperativeMatrixLayoutKHR;
  using Lowered = std::optional<Lanes>;
  return TypeSwitch<Operation *, Lowered>(any)
      .Case([&](kern::OffsetOp) {
        return lanesOf(operand(0) + convert(operand(1), operand(0).type()));
      })
      .Case([](kern::SharedMemoryOp) { return lanesOf(constant(i32(), 0)); })
      .Case([&](kern::TableOp op) {
        return lanesOf(shader.tablesAddress +
                       shader.tables.findOffset(op.getEntries()));
      })
      .Case(
          [&](kern::LowBitsOp) { return lanesOf(convert(operand(0), i32())); })
      .Case([&](kern::LoadOp op) -> Lowered {
        Access access(shader, operand(0), op.getType(),
                      static_cast<int>(op.getAlignment()));
        if (!access.exists() || op.getOrdering() != kern::Ordering::Plain)
          return std::nullopt;
        return access.load();
      })
      .Case([&](kern::StoreOp op) -> Lowered {
        Access access(shader, operand(1), op.getValue().getType(),
                      static_cast<int>(op.getAlignment()));
        if (!access.exists() || op.getOrdering() != kern::Ordering::Plain)
          return std::nullopt;
        access.store(operands[0]);
        return Lanes();
      })
      .Case([&](kern::AtomicAddOp) {
        spirv::AtomicIAddOp::create(
            builder(), shader.locateWord(operand(1)), spirv::Scope::Workgroup,
            spirv::MemorySemantics::None, operand(0).value());
        return Lanes();
      })
      .Case([&](kern::MatrixLoadOp op) {
        bool isLeft = cast<kern::MatrixType>(op.getType()).getUse() ==
                      kern::MatrixUse::Left;
        Value first = shader.locatePiece(operand(0));
        return Lanes{{spirv::KHRCooperativeMatrixLoadOp::create(
                          builder(), shader.lowerType(op.getType()), first,
                          isLeft ? Layout::RowMajor : Layout::ColumnMajor,
                          strideOf(op.getPitch(), operand(0), shader.target),
                          flagsOf(MemoryAccess::NonPrivatePointer), nullptr)
                          .getResult()}};
      })
      .Case([&](kern::MatrixStoreOp op) {
        Value first = shader.locatePiece(operand(1));
        spirv::KHRCooperativeMatrixStoreOp::create(
            builder(), first, operand(0).value(), Layout::RowMajor,
            strideOf(op.getPitch(), operand(1), shader.target),
            flagsOf(MemoryAccess::NonPrivatePointer), nullptr);
        return Lanes();
      })
      .Default(std::nullopt);
}

} // namespace moe::vulkan
