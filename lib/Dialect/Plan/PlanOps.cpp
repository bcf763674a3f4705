// The checks that hold before planning too. VerifyPlan.cpp checks the offsets.

#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/Format/Format.h"
#include "moe/Support/Grid.h"

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace moe::plan;

static ParseResult
parseArguments(OpAsmParser &parser,
               SmallVectorImpl<OpAsmParser::UnresolvedOperand> &arguments,
               DenseI32ArrayAttr &accesses) {
  SmallVector<int32_t> values;
  auto parseArgument = [&]() -> ParseResult {
    StringRef keyword;
    if (parser.parseKeyword(&keyword))
      return failure();
    std::optional<Access> access = symbolizeAccess(keyword);
    if (!access)
      return parser.emitError(parser.getCurrentLocation())
             << "expected read, write or scratch, but got '" << keyword << "'";
    values.push_back(static_cast<int32_t>(*access));
    return parser.parseOperand(arguments.emplace_back());
  };
  if (parser.parseCommaSeparatedList(parseArgument))
    return failure();
  accesses = parser.getBuilder().getDenseI32ArrayAttr(values);
  return success();
}

static void printArguments(OpAsmPrinter &printer, LaunchOp launch,
                           OperandRange arguments, DenseI32ArrayAttr) {
  llvm::interleaveComma(llvm::enumerate(arguments), printer, [&](auto entry) {
    printer << stringifyAccess(launch.getAccess(entry.index())) << ' '
            << entry.value();
  });
}

#define GET_OP_CLASSES
#include "moe/Dialect/Plan/PlanOps.cpp.inc"

StringRef moe::plan::getMemoryName(Value memory) {
  static constexpr std::array parts = {"directory", "history", "slots",
                                       "forecast", "mailbox"};
  Operation *op = memory.getDefiningOp();
  return isa<CacheOp>(op) ? parts[cast<OpResult>(memory).getResultNumber()]
                          : op->getAttrOfType<StringAttr>("name").getValue();
}

LaunchOp moe::plan::findWaiter(LaunchOp launch) {
  auto isShared = [&](Value memory) {
    return !memory.getDefiningOp<WeightOp>() &&
           llvm::is_contained(launch.getArguments(), memory);
  };
  for (Operation *op = launch->getNextNode(); op; op = op->getNextNode())
    if (auto later = dyn_cast<LaunchOp>(op);
        later && later.getDevice() == Device::Target &&
        llvm::any_of(later.getArguments(), isShared))
      return later;
  return {};
}

static LogicalResult verifyAffine(Operation *op, StringRef what, Affine bytes,
                                  int64_t maxTokens) {
  if (bytes.fixed < 0 || bytes.perToken < 0)
    return op->emitOpError() << "has a negative " << what;
  if (!llvm::checkedMulAdd(bytes.perToken, maxTokens, bytes.fixed))
    return op->emitOpError() << what << " overflows 64 bits at " << maxTokens
                             << " tokens; lower the maximum token count";
  return success();
}

static LogicalResult verifyGrid(Operation *op, Grid grid, int64_t maxTokens) {
  for (int64_t term :
       {grid.perToken, grid.divisor, grid.multiplier, grid.fixed})
    if (term < 0 || term > INT32_MAX)
      return op->emitOpError() << "grid term " << term << " is out of range";
  if (grid.divisor == 0 || grid.perToken * grid.multiplier + grid.fixed == 0)
    return op->emitOpError("has an empty grid or divides by zero");
  if (moe::countBlocks(maxTokens, grid.perToken, grid.divisor, grid.multiplier,
                       grid.fixed) > INT32_MAX)
    return op->emitOpError() << "needs more than 2^31 blocks at " << maxTokens
                             << " tokens; lower the maximum token count";
  return success();
}

static LogicalResult verifyKernel(Operation *op, SymbolRefAttr name,
                                  size_t pointers,
                                  SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(op, name);
  if (!kernel)
    return op->emitOpError() << "names " << name << ", which is not a kernel";
  if (kernel.getNumArguments() != pointers + 1)
    return op->emitOpError()
           << "passes " << pointers << " pointers and T, but " << name
           << " takes " << kernel.getNumArguments() << " arguments";
  return success();
}

static LogicalResult verifyPort(Operation *op, RankedTensorType type) {
  if (!isPortElement(type.getElementType()))
    return op->emitOpError()
           << "must hold f32, f16, bf16 or i32, but is " << type;
  for (int64_t dim = 1; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      return op->emitOpError("may be dynamic only in its first dimension");
  return success();
}

LogicalResult InputOp::verify() { return verifyPort(*this, getTensorType()); }
LogicalResult OutputOp::verify() { return verifyPort(*this, getTensorType()); }

int64_t ProgramOp::getChunkTokens() {
  int64_t tokens = 0;
  for (VariantOp variant : getOps<VariantOp>())
    tokens = variant.getMaxTokens();
  return tokens;
}

LogicalResult ProgramOp::verifyRegions() {
  int64_t covered = 0;
  for (VariantOp variant : getOps<VariantOp>()) {
    if (variant.getMinTokens() != covered + 1)
      return variant.emitOpError() << "starts at " << variant.getMinTokens()
                                   << " tokens, expected " << covered + 1;
    covered = variant.getMaxTokens();
  }
  if (covered == 0)
    return emitOpError("has no variant");
  if (llvm::range_size(getOps<CacheOp>()) > 1)
    return emitOpError("has more than one plan.cache");
  if (std::optional<AffineAttr> workspace = getWorkspace())
    return verifyAffine(*this, "workspace", workspace->getValue(), covered);
  return success();
}

LogicalResult WeightOp::verify() {
  if (getFormat() != idsFormatName && !moe::findFormat(getFormat()))
    return emitOpError() << "has the unknown format '" << getFormat() << "'";
  if (getFirstExpert().has_value() != getSourceExperts().has_value())
    return emitOpError(
        "needs both the start of its slice and the whole's size");
  std::optional<PackingAttr> packing = getPacking();
  if (getColumnMajor() && !getTurned() && (packing || getOffloaded()))
    return emitOpError("must be turned, since it is packed or offloaded");
  if (!packing)
    return success();
  if (getOffloaded())
    return emitOpError("is offloaded, so it cannot be packed at load");
  if (packing->getSlabs() < 1 || packing->getSlabs() > INT32_MAX ||
      packing->getSlabBytes() < 1 ||
      !llvm::checkedMul(packing->getSlabs(), packing->getSlabBytes()))
    return emitOpError("has a packed size that is empty or too large");
  return verifyGrid(*this, packing->getGrid().getValue(), packing->getSlabs());
}

LogicalResult WeightOp::verifySymbolUses(SymbolTableCollection &symbols) {
  std::optional<PackingAttr> packing = getPacking();
  return packing ? verifyKernel(*this, packing->getKernel(), 2, symbols)
                 : success();
}

void CacheOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  for (Value part : getResults())
    setName(part, getMemoryName(part));
}

LogicalResult CacheOp::verify() {
  for (int64_t count : {getExperts(), getEntryBytes(), getHistoryBytes()})
    if (count < 1 || count > INT32_MAX)
      return emitOpError() << "has the count " << count
                           << ", which is out of range";
  if (getSlotBytes() < 1)
    return emitOpError("has empty slots");
  if (getForecastBytes() < 0 || getMailboxBytes() < 0)
    return emitOpError("has a negative size");
  return verifyAffine(*this, "number of uses", getUses().getValue(),
                      getParentOp().getChunkTokens());
}

LogicalResult VariantOp::verify() {
  if (getMinTokens() < 1 || getMinTokens() > getMaxTokens() ||
      getMaxTokens() > INT32_MAX)
    return emitOpError("needs an ascending range from 1 to 2^31 - 1");
  return success();
}

LogicalResult BufferOp::verify() {
  int64_t maxTokens = getParentOp().getMaxTokens();
  if (failed(verifyAffine(*this, "size", getSize().getValue(), maxTokens)))
    return failure();
  if (std::optional<AffineAttr> offset = getOffset())
    return verifyAffine(*this, "offset", offset->getValue(), maxTokens);
  return success();
}

LogicalResult LaunchOp::verify() {
  if (getAccesses().size() != getArguments().size() ||
      !llvm::all_of(getAccesses(), [](int32_t access) {
        return symbolizeAccess(access).has_value();
      }))
    return emitOpError("needs one access for each argument");
  for (Value memory : getOperands())
    if (!isa_and_present<InputOp, OutputOp, WeightOp, CacheOp, BufferOp>(
            memory.getDefiningOp()))
      return emitOpError("may name only ports, weights, buffers and the cache");
  for (auto [index, memory] : llvm::enumerate(getArguments()))
    if (getAccess(index) != Access::Read &&
        isa<InputOp, WeightOp>(memory.getDefiningOp()))
      return emitOpError() << "may only read argument " << index
                           << ", which is an input or a weight";
  if (getGrid().has_value() == (getDevice() == Device::Host))
    return emitOpError("needs a grid unless it is on the host");
  return getGrid() ? verifyGrid(*this, getGridAttr().getValue(),
                                getParentOp().getMaxTokens())
                   : success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getDevice() != Device::Host)
    return verifyKernel(*this, getKernel(), getArguments().size(), symbols);
  if (getKernel().getRootReference() != hostModuleName ||
      !symbols.lookupNearestSymbolFrom<ModuleOp>(*this, getKernel()))
    return emitOpError() << "is on the host, so it must name the module @"
                         << hostModuleName;
  return success();
}

LogicalResult LayerOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getIndex() < 0 || getIndex() > INT32_MAX)
    return emitOpError() << "has the index " << getIndex()
                         << ", which is out of range";
  auto program =
      symbols.lookupNearestSymbolFrom<ProgramOp>(*this, getProgramAttr());
  if (!program)
    return emitOpError() << "names @" << getProgram()
                         << ", which is not a program";
  size_t weights = llvm::range_size(program.getOps<WeightOp>());
  if (weights != getTensors().size())
    return emitOpError() << "names " << getTensors().size()
                         << " tensors, but the program has " << weights
                         << " weights";
  return success();
}
