#include "ProgramBuilder.h"

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Format/Format.h"

using namespace mlir;

namespace moe {

static size_t hashBody(func::FuncOp kernel) {
  llvm::hash_code hash = 0;
  kernel.getBody().walk([&](Operation *op) {
    hash =
        llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

static bool areEqual(func::FuncOp a, func::FuncOp b) {
  return a->getDiscardableAttrDictionary() ==
             b->getDiscardableAttrDictionary() &&
         a.getArgAttrsAttr() == b.getArgAttrsAttr() &&
         OperationEquivalence::isRegionEquivalentTo(
             &a.getBody(), &b.getBody(), OperationEquivalence::IgnoreLocations);
}

SymbolRefAttr KernelTable::add(func::FuncOp kernel) {
  size_t hash = hashBody(kernel);
  auto [first, last] = byHash.equal_range(hash);
  auto equal = std::find_if(
      first, last, [&](auto &entry) { return areEqual(entry.second, kernel); });
  if (equal != last) {
    kernel.erase();
    kernel = equal->second;
  } else {
    // The prefix keeps a kernel such as `exp` apart from the C library's.
    std::string stem = ("moe_" + kernel.getName()).str();
    std::string name = stem;
    while (!names.insert(name).second)
      name = stem + "_" + std::to_string(++nextSuffix[stem]);
    kernel.setName(name);
    kernels.push_back(kernel);
    byHash.emplace(hash, kernel);
  }
  return SymbolRefAttr::get(kernels.getSymNameAttr(),
                            {FlatSymbolRefAttr::get(kernel)});
}

ProgramBuilder::ProgramBuilder(func::FuncOp function, plan::ProgramOp program,
                               const Target &target, KernelTable &kernels)
    : function(function), target(target), kernels(kernels),
      builder(OpBuilder::atBlockEnd(program.getBody())), program(program) {
  Type memory = builder.getType<plan::MemoryType>();
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    inputs.push_back(plan::InputOp::create(builder, function.getLoc(), memory,
                                           getArgumentName(function, index),
                                           cast<RankedTensorType>(type)));
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    outputs.push_back(plan::OutputOp::create(builder, function.getLoc(), memory,
                                             getResultName(function, index),
                                             cast<RankedTensorType>(type)));
}

plan::VariantOp ProgramBuilder::addVariant(int64_t minTokens,
                                           int64_t maxTokens) {
  OpBuilder atEnd = OpBuilder::atBlockEnd(program.getBody());
  auto variant =
      plan::VariantOp::create(atEnd, function.getLoc(), minTokens, maxTokens);
  variant.getBodyRegion().emplaceBlock();
  if (minTokens == 1)
    builder.setInsertionPoint(variant);
  return variant;
}

Value ProgramBuilder::getWeight(Value weight, const Twine &key,
                                function_ref<gen::Packing()> describe) {
  auto source = weight.getDefiningOp<WeightOp>();
  Value &memory = weights[{source->getPropertiesAsAttribute(), weight.getType(),
                           builder.getStringAttr(key)}];
  if (memory)
    return memory;

  plan::PackingAttr attribute;
  if (describe) {
    gen::Packing packing = describe();
    attribute = builder.getAttr<plan::PackingAttr>(
        kernels.add(packing.kernel),
        builder.getAttr<plan::GridAttr>(packing.grid), packing.slabs,
        packing.packedSlabBytes, packing.isScattered);
  }
  const Format *format = getFormat(weight.getType());
  memory = plan::WeightOp::create(
      builder, source.getLoc(), builder.getType<plan::MemoryType>(),
      source.getName(),
      format ? StringRef(format->name) : StringRef(plan::idsFormatName),
      getShape(weight), source.getFirstExpertAttr(),
      source.getSourceExpertsAttr(), attribute, /*offloaded=*/false,
      source.getColumnMajor(), /*turned=*/source.getColumnMajor());
  return memory;
}

} // namespace moe
