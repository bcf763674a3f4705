#include "Lowerings.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {
namespace {

using gen::builder;
using gen::Val;

Value inAddressSpace(Value pointer, NVVM::NVVMMemorySpace space) {
  return LLVM::AddrSpaceCastOp::create(
      builder(),
      LLVM::LLVMPointerType::get(pointer.getContext(),
                                 static_cast<unsigned>(space)),
      pointer);
}

Value maskOfReceivers(uint32_t blocks) {
  return blocks > 1 ? Val((1 << blocks) - 1).as(gen::i16()) : Value();
}

Value cachePolicy(bool evictFirst) {
  // What `createpolicy.fractional.L2::evict_first` gives.
  constexpr int64_t evictFirstPolicy = 0x12f0000000000000;
  return evictFirst ? Val(evictFirstPolicy).value() : Value();
}

void lowerCopy(kern::CopyBulkOp op) {
  Value to =
      inAddressSpace(op.getDestination(), NVVM::NVVMMemorySpace::SharedCluster);
  Value from = inAddressSpace(op.getSource(), NVVM::NVVMMemorySpace::Global);
  Value bytes = Val(op.getBytes()).value();
  Value receivers = maskOfReceivers(op.getBlocks());
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      builder(), to, from, op.getBarrier(), bytes, receivers,
      cachePolicy(op.getEvictFirst()));
}

void lowerBox(kern::CopyBoxOp op) {
  Value to =
      inAddressSpace(op.getDestination(), NVVM::NVVMMemorySpace::SharedCluster);
  Value receivers = maskOfReceivers(op.getBlocks());
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      builder(), to, op.getSource(), op.getCorner(), op.getBarrier(),
      /*im2colOffsets=*/ValueRange(), receivers,
      cachePolicy(op.getEvictFirst()), NVVM::TMALoadMode::TILE,
      /*isCTAOnly=*/false, /*group=*/nullptr, /*predicate=*/Value());
}

/// Those with no result.
bool lowerStatement(Operation *any) {
  constexpr int suspendTicks = 10'000'000;
  ImplicitLocOpBuilder &b = builder();
  bool isKnown = true;
  TypeSwitch<Operation *>(any)
      .Case([&](kern::MbarrierInitOp op) {
        NVVM::MBarrierInitOp::create(b, op.getBarrier(), op.getArrivals(),
                                     Value());
      })
      .Case([&](kern::MbarrierArriveOp op) {
        NVVM::MBarrierArriveOp::create(b, Type(), op.getBarrier(), Value());
      })
      .Case([&](kern::MbarrierExpectOp op) {
        NVVM::MBarrierArriveExpectTxOp::create(
            b, Type(), op.getBarrier(), op.getBytes(), NVVM::MemScopeKind::CTA,
            /*relaxed=*/false, /*predicate=*/Value());
      })
      .Case([&](kern::MbarrierArriveAfterCopiesOp op) {
        NVVM::CpAsyncMBarrierArriveOp::create(b, op.getBarrier(),
                                              /*noinc=*/true);
      })
      .Case([&](kern::MbarrierWaitOp op) {
        NVVM::MBarrierTryWaitParityOp::create(
            b, TypeRange(),
            gen::valuesOf({op.getBarrier(), op.getParity(), suspendTicks}));
      })
      .Case<kern::CopyBulkOp>(lowerCopy)
      .Case<kern::CopyBoxOp>(lowerBox)
      .Case([&](kern::FenceAsyncOp) {
        NVVM::FenceProxyOp::create(
            b, NVVM::ProxyKind::async_shared,
            b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
      })
      .Case([&](kern::NamedBarrierOp op) {
        Value id = Val(op.getId()).value();
        NVVM::BarrierOp::create(b, Type(), id, Val(op.getThreads()).value(),
                                nullptr, Value());
      })
      .Case([&](kern::ClusterBarrierOp) {
        NVVM::ClusterArriveOp::create(b, UnitAttr());
        NVVM::ClusterWaitOp::create(b, UnitAttr());
      })
      .Case([&](kern::SetRegistersOp op) {
        NVVM::SetMaxRegisterOp::create(
            b, op.getCount(),
            op.getMore() ? NVVM::SetMaxRegisterAction::increase
                         : NVVM::SetMaxRegisterAction::decrease);
      })
      .Case(
          [&](kern::WarpgroupFenceOp) { NVVM::WgmmaFenceAlignedOp::create(b); })
      .Case([&](kern::WarpgroupCommitOp) {
        NVVM::WgmmaGroupSyncAlignedOp::create(b);
      })
      .Case([&](kern::WarpgroupWaitOp op) {
        NVVM::WgmmaWaitGroupSyncOp::create(b, op.getPending());
      })
      .Default([&](Operation *) { isKnown = false; });
  return isKnown;
}

} // namespace

std::optional<Values> lowerWarpgroupOp(Operation *op) {
  if (isa<kern::ClusterRankOp>(op))
    return Values{NVVM::BlockInClusterIdXOp::create(builder(), gen::i32())};
  if (auto address = dyn_cast<kern::ClusterAddressOp>(op))
    return Values{
        NVVM::MapaOp::create(builder(), address.getType(), op->getOperands())};
  if (auto round = dyn_cast<kern::RoundToE4M3Op>(op))
    return Values{NVVM::ConvertF32x2ToF8x2Op::create(
        builder(), gen::i16(), round.getHigh(), round.getLow(),
        NVVM::FPRoundingMode::RN, NVVM::SaturationMode::SATFINITE,
        /*relu=*/false, builder().getType<Float8E4M3FNType>())};
  return lowerStatement(op) ? std::optional(Values()) : std::nullopt;
}

} // namespace moe
