#include "Signature.h"

#include "moe/Dialect/Moe/MoeOps.h"

using namespace mlir;

namespace moe {

func::FuncOp addFunction(ModuleOp module, StringRef name, Location location) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto function = func::FuncOp::create(builder, location, name,
                                       builder.getFunctionType({}, {}));
  function.addEntryBlock();
  return function;
}

func::FuncOp addLayerFunction(ModuleOp module, int64_t layer) {
  Builder builder(module);
  std::string number = std::to_string(layer);
  func::FuncOp function =
      addFunction(module, "layer" + number,
                  NameLoc::get(builder.getStringAttr("blk." + number)));
  function->setAttr(kLayerAttr, builder.getI64IntegerAttr(layer));
  return function;
}

Value addArgument(func::FuncOp function, StringRef name, Type type) {
  Builder builder(function);
  unsigned index = function.getNumArguments();
  DictionaryAttr attributes = builder.getDictionaryAttr(
      builder.getNamedAttr(kNameAttr, builder.getStringAttr(name)));
  // This fails only for a kind of function that limits its signature.
  (void)function.insertArgument(index, type, attributes, function.getLoc());
  return function.getArgument(index);
}

void setResults(func::FuncOp function, ArrayRef<std::string> names,
                ValueRange values) {
  auto builder = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(builder, function.getLoc(), values);
  function.setType(
      builder.getFunctionType(function.getArgumentTypes(), values.getTypes()));
  for (auto [index, name] : llvm::enumerate(names))
    function.setResultAttr(index, kNameAttr, builder.getStringAttr(name));
}

} // namespace moe
