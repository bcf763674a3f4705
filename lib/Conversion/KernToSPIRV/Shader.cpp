#include "Shader.h"

#include "moe/Artifact/Spirv.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace moe::gen;

namespace moe::vulkan {

static constexpr int pieceBytes = 16;

int64_t Tables::findOffset(DenseIntElementsAttr entries) {
  auto [known, isNew] = offsets.try_emplace(entries, bytes.size());
  if (!isNew)
    return known->second;
  for (const APInt &entry : entries)
    for (unsigned bit = 0; bit < entry.getBitWidth(); bit += 8)
      bytes.push_back(static_cast<char>(entry.extractBitsAsZExtValue(8, bit)));
  bytes.resize(llvm::alignTo(bytes.size(), pieceBytes));
  return known->second;
}

spirv::VerCapExtAttr listCapabilities(MLIRContext *context,
                                      const Target &target) {
  using enum spirv::Capability;
  SmallVector<spirv::Capability> capabilities = {Shader,
                                                 Int8,
                                                 Int16,
                                                 Int64,
                                                 StorageBuffer8BitAccess,
                                                 StorageBuffer16BitAccess,
                                                 PhysicalStorageBufferAddresses,
                                                 VulkanMemoryModel,
                                                 DenormPreserve,
                                                 SignedZeroInfNanPreserve,
                                                 GroupNonUniform,
                                                 GroupNonUniformShuffle};
  if (target.matrix != Target::Matrix::Cooperative) {
    capabilities.append({DotProduct, DotProductInput4x8BitPacked});
    return spirv::VerCapExtAttr::get(spirv::Version::V_1_6, capabilities, {},
                                     context);
  }
  capabilities.append(
      {Float16, CooperativeMatrixKHR, GroupNonUniformArithmetic});
  return spirv::VerCapExtAttr::get(spirv::Version::V_1_6, capabilities,
                                   spirv::Extension::SPV_KHR_cooperative_matrix,
                                   context);
}

Shader::Shader(func::FuncOp kernel, const Target &target, Tables &tables)
    : target(target), tables(tables) {
  auto module = spirv::ModuleOp::create(
      builder(), spirv::AddressingModel::PhysicalStorageBuffer64,
      spirv::MemoryModel::Vulkan,
      listCapabilities(kernel.getContext(), target));
  builder().setInsertionPointToEnd(module.getBody());
  function = spirv::FuncOp::create(builder(), kernel.getName(),
                                   builder().getFunctionType({}, {}));
  builder().setInsertionPointToEnd(function.addEntryBlock());

  kern::LaunchFacts facts = kern::getLaunchFacts(kernel);
  readParameters(kernel.getNumArguments() - 1);
  readIds();
  if (facts.sharedBytes)
    sharedMemory = declare(
        spirv::ArrayType::get(vectorOf(4, i32()),
                              llvm::divideCeil(facts.sharedBytes, pieceBytes)),
        spirv::StorageClass::Workgroup, "shared_memory");
  kernel.walk(
      [&](kern::BarrierOp op) { sharesGlobalMemory |= op.getGlobal(); });
  auto exists = scf::IfOp::create(builder(), (blockId < blockCount).value(),
                                  /*withElseRegion=*/false);
  spirv::ReturnOp::create(builder());

  builder().setInsertionPointToEnd(module.getBody());
  spirv::EntryPointOp::create(builder(), spirv::ExecutionModel::GLCompute,
                              function, interface);
  spirv::ExecutionModeOp::create(builder(), function,
                                 spirv::ExecutionMode::LocalSize,
                                 {facts.threads, 1, 1});
  spirv::ExecutionModeOp::create(
      builder(), function, spirv::ExecutionMode::SignedZeroInfNanPreserve, 32);
  spirv::ExecutionModeOp::create(builder(), function,
                                 spirv::ExecutionMode::DenormPreserve, 16);
  builder().setInsertionPointToStart(exists.thenBlock());
}

Value Shader::declare(Type type, spirv::StorageClass storage, StringRef name) {
  OpBuilder outside(function);
  auto variable = spirv::GlobalVariableOp::create(
      outside, function.getLoc(), spirv::PointerType::get(type, storage), name,
      FlatSymbolRefAttr());
  interface.push_back(FlatSymbolRefAttr::get(variable));
  return spirv::AddressOfOp::create(builder(), variable);
}

Value Shader::readBuiltIn(spirv::BuiltIn builtIn, int lanes) {
  StringRef name = spirv::stringifyBuiltIn(builtIn);
  Value pointer =
      declare(vectorOf(lanes, i32()), spirv::StorageClass::Input, name);
  function->getPrevNode()->setAttr("built_in", builder().getStringAttr(name));
  return spirv::LoadOp::create(builder(), pointer);
}

void Shader::readParameters(unsigned operands) {
  SmallVector<Type> types = {i32(), i32(), i64()};
  SmallVector<uint32_t> offsets = {offsetof(Parameters, tokens),
                                   offsetof(Parameters, blocks),
                                   offsetof(Parameters, tables)};
  for (unsigned i = 0; i < operands; ++i) {
    types.push_back(i64());
    offsets.push_back(offsetof(Parameters, operands) + i * sizeof(uint64_t));
  }
  Value all = declare(spirv::StructType::get(types, offsets, {},
                                             {{spirv::Decoration::Block,
                                               builder().getUnitAttr()}}),
                      spirv::StorageClass::PushConstant, "parameters");
  Vals values;
  for (int32_t member = 0; member < std::ssize(types); ++member) {
    Value index = spirv::ConstantOp::create(
        builder(), i32(), builder().getI32IntegerAttr(member));
    Value pointer = spirv::AccessChainOp::create(builder(), all, index);
    values.push_back(spirv::LoadOp::create(builder(), pointer).getResult());
  }
  blockCount = values[1];
  tablesAddress = values[2];
  arguments.append(values.begin() + 3, values.end());
  arguments.push_back(values[0]);
}

void Shader::readIds() {
  using enum spirv::BuiltIn;
  auto along = [](Value ids, int32_t axis) -> Val {
    return spirv::CompositeExtractOp::create(builder(), ids, axis).getResult();
  };
  Value own = readBuiltIn(WorkgroupId, 3);
  Val width = along(readBuiltIn(NumWorkgroups, 3), 0);
  Val firstInRow = along(own, 1) * width;
  blockId = firstInRow + along(own, 0);
  // No order of the local ids within subgroups is promised.
  subgroupLane = readBuiltIn(SubgroupLocalInvocationId);
  Val subgroup = readBuiltIn(SubgroupId);
  threadId = subgroup * readBuiltIn(SubgroupSize) + subgroupLane;
}

Type Shader::lowerType(Type scalar) const {
  if (auto pointer = dyn_cast<kern::PointerType>(scalar))
    return pointer.getSpace() == kern::Space::Generic ? i64() : i32();
  auto matrix = dyn_cast<kern::MatrixType>(scalar);
  if (!matrix)
    return isHalf(scalar) ? i32() : scalar;
  auto [rows, columns, depth] = target.cooperative;
  auto make = [](Type element, int height, int width,
                 spirv::CooperativeMatrixUseKHR use) {
    return spirv::CooperativeMatrixType::get(element, height, width,
                                             spirv::Scope::Subgroup, use);
  };
  using enum spirv::CooperativeMatrixUseKHR;
  if (matrix.getUse() == kern::MatrixUse::Left)
    return make(f16(), rows, depth, MatrixA);
  if (matrix.getUse() == kern::MatrixUse::Right)
    return make(f16(), depth, columns, MatrixB);
  return make(f32(), rows, columns, MatrixAcc);
}

/// A sum's terms that vary, and its constant.
static std::pair<Val, int64_t> splitSum(Value sum) {
  if (APInt constant; matchPattern(sum, m_ConstantInt(&constant)))
    return {0, constant.getSExtValue()};
  auto add = sum.getDefiningOp<arith::AddIOp>();
  if (!add)
    return {sum, 0};
  auto [left, leftConstant] = splitSum(add.getLhs());
  auto [right, rightConstant] = splitSum(add.getRhs());
  return {left + right, leftConstant + rightConstant};
}

/// Whole pieces are added last, so that a driver can fold them into its
/// instruction, and not keep a register for each address.
static std::pair<Val, Val> findPieceAndByte(Val offset) {
  auto [varying, constant] = splitSum(offset.value());
  int64_t pieces = std::max<int64_t>(constant, 0) / pieceBytes;
  Val rest = varying + (constant - pieces * pieceBytes);
  Val whole =
      builder().createOrFold<arith::ShRSIOp>(rest.value(), Val(4).value());
  return {whole + pieces, rest & (pieceBytes - 1)};
}

Value Shader::locatePiece(Val offset) const {
  return spirv::AccessChainOp::create(builder(), sharedMemory,
                                      findPieceAndByte(offset).first.value());
}

Value Shader::locateWord(Val offset) const {
  auto [piece, byte] = findPieceAndByte(offset);
  return spirv::AccessChainOp::create(builder(), sharedMemory,
                                      valuesOf({piece, byte >> 2}));
}

} // namespace moe::vulkan
