#include "moe/Dialect/Moe/Decisions.h"

#include "Keyword.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace moe;

#include "moe/Dialect/Moe/DecisionEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "moe/Dialect/Moe/Decisions.cpp.inc"

void MoeDialect::addDecisions() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "moe/Dialect/Moe/Decisions.cpp.inc"
      >();
}

LogicalResult TargetAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef name) {
  Result<const Target *> target = findTarget(name);
  return target ? success() : emitError() << target.error().message;
}

const Target &TargetAttr::getTarget() const { return **findTarget(getName()); }

Attribute ScheduleAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<RangeAttr> ranges;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, [&] {
        return parser.parseCustomAttributeWithFallback(ranges.emplace_back());
      }))
    return {};
  return parser.getChecked<ScheduleAttr>(location, parser.getContext(), ranges);
}

void ScheduleAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleave(
      getRanges(),
      [&](RangeAttr range) {
        // A dialect's printer does not know the op's indentation.
        if (getRanges().size() > 1)
          printer << "\n       ";
        range.print(printer);
      },
      [&] { printer << ','; });
  printer << '>';
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   ArrayRef<RangeAttr> ranges) {
  int64_t covered = 0;
  for (RangeAttr range : ranges) {
    if (range.getMaxTokens() <= covered)
      return emitError() << "expected a range that ends after " << covered
                         << " tokens, but got up_to " << range.getMaxTokens();
    covered = range.getMaxTokens();
  }
  return covered ? success() : emitError() << "a schedule needs a range";
}

RangeAttr ScheduleAttr::at(int64_t tokens) const {
  for (RangeAttr range : getRanges())
    if (tokens <= range.getMaxTokens())
      return range;
  return {};
}

namespace moe {

const Target *lookUpTarget(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto target = op->getAttrOfType<TargetAttr>(kTargetAttr))
      return &target.getTarget();
  return nullptr;
}

const Target *requireTarget(Operation *op) {
  const Target *target = lookUpTarget(op);
  if (!target)
    emitError(op->getLoc(), "the module has no target; run --moe-set-target");
  return target;
}

LogicalResult setTarget(ModuleOp module, StringRef name) {
  auto wanted = TargetAttr::getChecked(
      [&] { return emitError(module.getLoc()); }, module.getContext(), name);
  if (!wanted)
    return failure();
  const Target *own = lookUpTarget(module);
  if (own && own != &wanted.getTarget())
    return emitError(module.getLoc())
           << "the module is for " << own->name << ", and not for " << name
           << "; start again from IR that has no " << kTargetAttr;
  module->setAttr(kTargetAttr, wanted);
  return success();
}

std::optional<int64_t> getMaxTokens(ModuleOp module) {
  if (auto tokens = module->getAttrOfType<IntegerAttr>(kMaxTokensAttr))
    return tokens.getInt();
  return std::nullopt;
}

std::optional<LogicalResult> verifyDecision(Operation *op,
                                            NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto expect = [&](bool holds, StringRef what) -> LogicalResult {
    return holds ? success() : op->emitError() << name << " must be " << what;
  };
  if (name == kTargetAttr)
    return expect(isa<ModuleOp>(op) && isa<TargetAttr>(value),
                  "a #moe.target, on a module");
  if (name == kMaxTokensAttr) {
    auto tokens = dyn_cast<IntegerAttr>(value);
    return expect(isa<ModuleOp>(op) && tokens &&
                      tokens.getType().isSignlessInteger() &&
                      tokens.getValue().isStrictlyPositive() &&
                      tokens.getValue().isIntN(31),
                  "an integer from 1 to 2^31-1, on a module");
  }
  if (name == kVariantEndsAttr) {
    auto ends = dyn_cast<DenseI64ArrayAttr>(value);
    return expect(isa<FunctionOpInterface>(op) && ends &&
                      llvm::all_of(ends.asArrayRef(),
                                   [](int64_t end) { return end > 0; }),
                  "an array<i64> of positive numbers, on a function");
  }
  if (name == kOffloadAttr || name == kSharedAttr)
    return expect(isa<SortOp>(op) && isa<UnitAttr>(value),
                  "without a value, on a moe.sort");
  if (name == kLayoutsAttr) {
    auto matmul = dyn_cast<GroupedMatmulOp>(op);
    auto layouts = dyn_cast<ArrayAttr>(value);
    return expect(matmul && layouts &&
                      layouts.size() == matmul.getRowOffsets().size(),
                  "a list of one layout for each weight, on a "
                  "moe.grouped_matmul");
  }
  if (name == kScheduleAttr)
    return expect(isa<RouteOp, MulMatOp, GroupedMatmulOp>(op) &&
                      isa<ScheduleAttr>(value),
                  "a #moe.schedule, on a moe.route, moe.mul_mat or "
                  "moe.grouped_matmul");
  return std::nullopt;
}

} // namespace moe
