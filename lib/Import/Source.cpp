#include "moe/Import/Source.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace moe {

static constexpr StringLiteral sourceAttr = "moe.source";

static DictionaryAttr toAttribute(Builder &builder,
                                  const BlockSummary &summary) {
  NamedAttrList fields;
  for (const auto &[key, value] : summary.settings)
    fields.set(key, builder.getF32FloatAttr(value));
  fields.set("tensors", builder.getStrArrayAttr(SmallVector<StringRef>(
                            summary.tensors.begin(), summary.tensors.end())));
  return fields.getDictionary(builder.getContext());
}

void setSource(ModuleOp module, const BlockSummaries &summaries) {
  Builder builder(module);
  llvm::MapVector<DictionaryAttr, SmallVector<int64_t>> equalLayers;
  for (const auto &[layer, summary] : summaries)
    equalLayers[toAttribute(builder, summary)].push_back(layer);
  SmallVector<Attribute> entries;
  for (auto &[summary, layers] : equalLayers) {
    NamedAttrList fields(summary);
    fields.set("layers", builder.getDenseI64ArrayAttr(layers));
    entries.push_back(fields.getDictionary(builder.getContext()));
  }
  module->setAttr(sourceAttr, builder.getArrayAttr(entries));
}

static LogicalResult readEntry(Attribute entry, BlockSummaries &summaries) {
  auto fields = dyn_cast<DictionaryAttr>(entry);
  if (!fields)
    return failure();
  auto layers = fields.getAs<DenseI64ArrayAttr>("layers");
  auto tensors = fields.getAs<ArrayAttr>("tensors");
  if (!layers || !tensors || !llvm::all_of(tensors, llvm::IsaPred<StringAttr>))
    return failure();

  BlockSummary summary;
  for (StringRef name : tensors.getAsValueRange<StringAttr>())
    summary.tensors.insert(name.str());
  for (NamedAttribute field : fields)
    if (auto number = dyn_cast<FloatAttr>(field.getValue()))
      summary.settings[field.getName().str()] = number.getValueAsDouble();
    else if (field.getName() != "layers" && field.getName() != "tensors")
      return failure();
  for (int64_t layer : layers.asArrayRef())
    if (layer < 0 || layer >= maxLayers ||
        !summaries.emplace(layer, summary).second)
      return failure();
  return success();
}

Result<BlockSummaries> getSource(ModuleOp module) {
  BlockSummaries summaries;
  if (!module->hasAttr(sourceAttr))
    return summaries;
  auto entries = module->getAttrOfType<ArrayAttr>(sourceAttr);
  if (!entries || llvm::any_of(entries, [&](Attribute entry) {
        return failed(readEntry(entry, summaries));
      }))
    return makeError("the attribute ", sourceAttr.data(), " is not as ",
                     "moe-import writes it; import the model again, or delete ",
                     "the attribute");
  return summaries;
}

} // namespace moe
