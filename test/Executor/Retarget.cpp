#include "Retarget.h"

#include "Instructions.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/Regex.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/LowerAtomic.h"

using namespace llvm;

namespace moe::executor {
namespace {

/// On both vendors' GPUs. Its pointers stay 32-bit addresses, which only an
/// access turns into the host's.
constexpr unsigned sharedSpace = 3;
/// A block's own shared memory has the same addresses in its cluster's.
constexpr unsigned clusterSpace = 7;

bool isShared(const Value *pointer) {
  unsigned space = pointer->getType()->getPointerAddressSpace();
  return space == sharedSpace || space == clusterSpace;
}

/// Whether on each path from `start`, forwards or backwards, the first access
/// to memory is the right fence. LLVM may have moved that to another block.
bool meetsFence(const llvm::Instruction &start, bool forwards) {
  SmallVector<const llvm::Instruction *> pending{&start};
  SmallPtrSet<const llvm::Instruction *, 16> seen;
  while (!pending.empty()) {
    const llvm::Instruction *at = pending.pop_back_val();
    if (!seen.insert(at).second)
      continue;
    if (const auto *fence = dyn_cast<FenceInst>(at)) {
      if (forwards ? isAcquireOrStronger(fence->getOrdering())
                   : isReleaseOrStronger(fence->getOrdering()))
        continue;
    } else if (at != &start && at->mayReadOrWriteMemory()) {
      return false;
    }
    if (const auto *next = forwards ? at->getNextNode() : at->getPrevNode())
      pending.push_back(next);
    else if (forwards)
      for (const BasicBlock *block : successors(at))
        pending.push_back(&block->front());
    else
      for (const BasicBlock *block : predecessors(at->getParent()))
        pending.push_back(&block->back());
  }
  return true;
}

/// `s_barrier` alone does not wait for the wave's loads and stores.
bool isBetweenFences(const CallInst &barrier) {
  return meetsFence(barrier, false) && meetsFence(barrier, true);
}

class Rewriter {
public:
  explicit Rewriter(Function &kernel)
      : kernel(kernel), module(*kernel.getParent()),
        builder(kernel.getContext()) {}

  Status run() {
    SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> edges;
    FindFunctionBackedges(kernel, edges);
    SmallPtrSet<const llvm::Instruction *, 16> loopEnds;
    for (auto [from, to] : edges)
      loopEnds.insert(from->getTerminator());

    auto originals = to_vector(make_pointer_range(instructions(kernel)));
    for (llvm::Instruction *each : originals)
      if (auto *call = dyn_cast<CallInst>(each))
        if (call->getCalledOperand()->getName() == "llvm.amdgcn.s.barrier" &&
            !isBetweenFences(*call))
          return makeError("an s_barrier lacks its release and acquire fences");

    builder.SetInsertPoint(originals.front());
    registers = builder.CreateAlloca(
        ArrayType::get(builder.getInt32Ty(), sizeof(Registers) / 4), 0U);
    for (llvm::Instruction *each : originals) {
      builder.SetInsertPoint(each);
      if (loopEnds.contains(each))
        call("loop", builder.getVoidTy(), {});
      MOE_TRY(rewrite(*each));
      ++site;
    }
    return {};
  }

private:
  FunctionCallee declare(StringRef name, Type *result, ArrayRef<Type *> types) {
    return module.getOrInsertFunction((instructionPrefix + name).str(),
                                      FunctionType::get(result, types, false));
  }

  Value *call(StringRef name, Type *result, ArrayRef<Value *> operands) {
    SmallVector<Value *> arguments{builder.getInt32(site)};
    append_range(arguments, operands);
    auto types =
        map_to_vector(arguments, [](Value *v) { return v->getType(); });
    return builder.CreateCall(declare(name, result, types), arguments);
  }

  uint64_t bytesOf(Type *type) const {
    return module.getDataLayout().getTypeStoreSize(type);
  }

  Value *bitsOf(Value *value) {
    Type *type = value->getType();
    if (type->isPointerTy())
      return builder.CreatePtrToInt(
          value, builder.getIntNTy(isShared(value) ? 32 : 64));
    if (type->isIntegerTy() && bytesOf(type) < 4)
      return builder.CreateZExt(value, builder.getInt32Ty());
    return bytesOf(type) > 4
               ? value
               : builder.CreateBitCast(value, builder.getInt32Ty());
  }

  void check(StringRef access, Use &pointer, Value *bytes, Align alignment) {
    Value *host =
        call((access + (isShared(pointer) ? ".shared" : ".global")).str(),
             builder.getPtrTy(),
             {bitsOf(pointer), builder.CreateZExt(bytes, builder.getInt64Ty()),
              builder.getInt32(alignment.value())});
    pointer.set(builder.CreatePointerCast(host, pointer->getType()));
  }

  void check(StringRef access, Use &pointer, Type *type, Align alignment) {
    check(access, pointer, builder.getInt64(bytesOf(type)), alignment);
  }

  static void replace(llvm::Instruction &old, Value *value) {
    if (!old.getType()->isVoidTy())
      old.replaceAllUsesWith(value);
    old.eraseFromParent();
  }

  Status rewrite(llvm::Instruction &op) {
    if (auto *load = dyn_cast<LoadInst>(&op)) {
      check("read", op.getOperandUse(0), op.getType(), load->getAlign());
      load->setAtomic(AtomicOrdering::NotAtomic);
    } else if (auto *store = dyn_cast<StoreInst>(&op)) {
      check("write", op.getOperandUse(1), op.getOperand(0)->getType(),
            store->getAlign());
      store->setAtomic(AtomicOrdering::NotAtomic);
    } else if (auto *atomic = dyn_cast<AtomicRMWInst>(&op)) {
      check("write", op.getOperandUse(0), op.getType(), atomic->getAlign());
      lowerAtomicRMWInst(atomic);
    } else if (isa<FenceInst>(op)) {
      op.eraseFromParent();
    } else if (auto *fill = dyn_cast<MemIntrinsic>(&op)) {
      if (auto *copy = dyn_cast<MemTransferInst>(fill))
        check("read", op.getOperandUse(1), copy->getLength(),
              copy->getSourceAlign().valueOrOne());
      check("write", op.getOperandUse(0), fill->getLength(),
            fill->getDestAlign().valueOrOne());
    } else if (auto *call = dyn_cast<CallInst>(&op)) {
      return call->isInlineAsm() ? rewriteAssembly(*call) : rewriteCall(*call);
    } else if (op.mayReadOrWriteMemory()) {
      return makeError("unknown instruction ", op.getOpcodeName());
    } else if (isa<AddrSpaceCastInst>(op) &&
               isShared(&op) != isShared(op.getOperand(0))) {
      return makeError("flat pointers to shared memory are not modelled");
    }
    return {};
  }

  /// The instruction that a statement stands for, if it has the one form of it
  /// that is modelled.
  static std::string recognise(const CallInst &call, StringRef text) {
    static const Regex wait(
        R"(LAB_WAIT:[[:space:]]*(mbarrier[^ ]*) P1, \[\$0\], \$1, \$2;[[:space:]]*)"
        R"(@P1 bra.uni DONE;[[:space:]]*bra.uni +LAB_WAIT;)");
    if (SmallVector<StringRef> groups; wait.match(text, &groups))
      return groups[1].str();
    const auto *sums = dyn_cast<StructType>(call.getType());
    unsigned count = sums ? sums->getNumElements() : 0;
    auto list = [](unsigned first, unsigned end, StringRef comma) {
      return "{" +
             join(map_range(seq(first, end),
                            [](unsigned i) { return "$" + utostr(i); }),
                  comma) +
             "}";
    };
    // The name is its depth and types, and then its other literals, if any.
    static const Regex product(
        R"(wgmma\.mma_async\.sync\.aligned\.m64n([0-9]+)([^ ]*) ([^;]*);)");
    SmallVector<StringRef> groups;
    if (!product.match(text, &groups) || groups[1] != utostr(2 * count))
      return "";
    std::string name = ("wgmma " + groups[2]).str();
    StringRef operands = groups[3];
    if (operands.starts_with(list(0, count, ", ") + ", $" + utostr(2 * count) +
                             ", $" + utostr(2 * count + 1) + ", p, "))
      return name + " shared";
    unsigned b = 2 * count + 4;
    if (!operands.consume_front(list(0, count, ",") + ", " +
                                list(b - 4, b, ",") + ", $" + utostr(b) + ", "))
      return "";
    bool hasPredicate = operands.consume_front("$" + utostr(b + 1));
    return name + (hasPredicate ? " p" : " ") + operands.str();
  }

  Status rewriteAssembly(CallInst &call) {
    static const Regex comment("^(// [0-9]+)?$"), tied("^=[rfv],0$");
    auto *assembly = cast<InlineAsm>(call.getCalledOperand());
    StringRef text = assembly->getAsmString();
    // This pins a register, and does nothing.
    if (comment.match(text) && tied.match(assembly->getConstraintString()))
      replace(call, call.getArgOperand(0));
    else if (!rewriteAs(recognise(call, text), call))
      return makeError("unknown inline assembly \"", text.str(), "\"");
    return {};
  }

  bool rewriteAs(StringRef name, CallInst &call) {
    const executor::Instruction *known = findInstruction(name);
    if (known)
      replace(call, known->isCollective ? callCollective(name, call)
                                        : callAlone(name, call));
    return known;
  }

  Status rewriteCall(CallInst &call) {
    StringRef name = call.getCalledOperand()->getName();
    if (rewriteAs(name, call))
      return {};
    // Arithmetic that every target has is left to the host's back end.
    auto *generic = dyn_cast<IntrinsicInst>(&call);
    if (!generic || generic->getIntrinsicID() == Intrinsic::not_intrinsic ||
        generic->getCalledFunction()->isTargetIntrinsic() ||
        (call.mayReadOrWriteMemory() && !generic->isAssumeLikeIntrinsic()))
      return makeError("unknown intrinsic ", name.str());
    return {};
  }

  Value *callAlone(StringRef name, CallInst &original) {
    auto operands =
        map_to_vector(original.args(), [&](Value *v) { return bitsOf(v); });
    Type *type = original.getType();
    if (type->isVoidTy() || type->isPointerTy())
      return call(name, type, operands);
    Type *bits = builder.getIntNTy(8 * bytesOf(type));
    return builder.CreateBitCast(call(name, bits, operands), type);
  }

  Value *callCollective(StringRef name, CallInst &original) {
    auto word = [&](uint64_t offset) {
      return builder.CreatePtrAdd(registers, builder.getInt64(offset));
    };
    uint64_t offset = 0;
    for (Value *operand : original.args()) {
      Value *bits = bitsOf(operand);
      builder.CreateAlignedStore(bits, word(offset), Align(4));
      offset += bytesOf(bits->getType());
    }
    builder.CreateStore(builder.getInt32(offset / 4),
                        word(offsetof(Registers, operandWords)));
    if (Type *result = original.getType(); !result->isVoidTy())
      builder.CreateStore(builder.getInt32(bytesOf(result) / 4),
                          word(offsetof(Registers, resultWords)));
    Type *nothing = builder.getVoidTy();
    call("await", nothing, {declare(name, nothing, {}).getCallee(), registers});
    if (original.getType()->isVoidTy())
      return nullptr;
    return builder.CreateAlignedLoad(
        original.getType(), word(offsetof(Registers, results)), Align(4));
  }

  Function &kernel;
  llvm::Module &module;
  IRBuilder<> builder;
  Value *registers = nullptr;
  Site site = 0;
};

void addEntry(Function &kernel) {
  IRBuilder<> builder(kernel.getContext());
  Function *entry = Function::Create(
      FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false),
      Function::ExternalLinkage, entryName, kernel.getParent());
  builder.SetInsertPoint(BasicBlock::Create(kernel.getContext(), "", entry));
  SmallVector<Value *> arguments;
  for (Argument &parameter : kernel.args())
    arguments.push_back(builder.CreateLoad(
        parameter.getType(),
        builder.CreateConstGEP1_32(builder.getInt64Ty(), entry->getArg(0),
                                   parameter.getArgNo())));
  builder.CreateCall(&kernel, arguments);
  builder.CreateRetVoid();
}

Status placeSharedMemory(llvm::Module &module) {
  for (GlobalVariable &global : module.globals()) {
    if (!isShared(&global))
      continue;
    if (module.getDataLayout().getTypeStoreSize(global.getValueType()) != 0)
      return makeError("static shared memory is not modelled");
    global.replaceAllUsesWith(ConstantExpr::getIntToPtr(
        ConstantInt::get(Type::getInt64Ty(module.getContext()),
                         SharedMemory::base),
        global.getType()));
  }
  return {};
}

} // namespace

Result<std::unique_ptr<llvm::Module>> retarget(const Function &kernel) {
  ValueToValueMapTy copies;
  std::unique_ptr<llvm::Module> module =
      CloneModule(*kernel.getParent(), copies,
                  [&](const GlobalValue *each) { return each == &kernel; });
  auto &copy = *cast<Function>(copies[&kernel]);
  copy.setName("kernel");
  copy.setCallingConv(CallingConv::C);
  copy.setAttributes({});
  copy.setLinkage(Function::InternalLinkage);
  MOE_TRY(placeSharedMemory(*module));
  MOE_TRY(Rewriter(copy).run());
  addEntry(copy);

  // Equal kernels of different modules then share their cached code.
  for (GlobalValue &global : make_early_inc_range(module->global_values())) {
    if (!global.isDeclaration())
      continue;
    global.setDSOLocal(false);
    global.removeDeadConstantUsers();
    if (global.use_empty())
      global.eraseFromParent();
  }
  return module;
}

} // namespace moe::executor
