#ifndef MOE_DIALECT_PLAN_PLANDIALECT_TD
#define MOE_DIALECT_PLAN_PLANDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::moe::plan";
  let summary = "Buffers and kernel launches, for each range of token counts";
  let description = [{
    A plan is what the runtime executes. Every byte that a launch touches
    belongs to one of its operands, so lifetimes follow from the launches alone
    and nobody has to read a kernel to plan memory.

    There are no views: offsets and strides are compiled into the kernels, and
    a launch that reads a view names the view's root. There is no control flow:
    the token count picks a variant, and a variant is a straight list.

    Kernels are the functions of the nested module `@kernels`. If the CPU
    computes some of a GPU's experts, its plan is the nested module `@host`.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Plan_MemoryType : TypeDef<Plan_Dialect, "Memory"> {
  let mnemonic = "memory";
  let summary = "a port, a weight, a buffer or a part of the cache";
}

def Plan_AffineAttr : AttrDef<Plan_Dialect, "Affine"> {
  let mnemonic = "bytes";
  let summary = "a size or offset in bytes, as a function of the token count";
  let parameters = (ins "int64_t":$perToken, "int64_t":$fixed);
  let assemblyFormat = "`<` $perToken `` `T` `+` $fixed `>`";
  let builders = [AttrBuilder<(ins "Affine":$value), [{
    return $_get($_ctxt, value.perToken, value.fixed);
  }]>];
  let extraClassDeclaration = [{
    Affine getValue() const { return {getFixed(), getPerToken()}; }
  }];
}

def Plan_GridAttr : AttrDef<Plan_Dialect, "Grid"> {
  let mnemonic = "grid";
  let summary = "a number of blocks; the division rounds up";
  let parameters = (ins "int64_t":$perToken, "int64_t":$divisor,
                        "int64_t":$multiplier, "int64_t":$fixed);
  let assemblyFormat = [{
    `<` $perToken `` `T` `ceildiv` $divisor `*` $multiplier `+` $fixed `>`
  }];
  let builders = [AttrBuilder<(ins "Grid":$value), [{
    return $_get($_ctxt, value.perToken, value.divisor, value.multiplier,
                 value.fixed);
  }]>];
  let extraClassDeclaration = [{
    Grid getValue() const {
      return {getPerToken(), getDivisor(), getMultiplier(), getFixed()};
    }
  }];
}

def Plan_PackingAttr : AttrDef<Plan_Dialect, "Packing"> {
  let mnemonic = "packing";
  let summary = "how a weight is repacked at load";
  let description = [{
    The tensor is cut into `slabs` equal parts, and each becomes `slab_bytes`
    bytes. The kernel takes (source, destination), and its T counts slabs.
    Of a `scattered` weight, launches get a table of each slab's distance from it.
  }];
  let parameters = (ins "::mlir::SymbolRefAttr":$kernel, "GridAttr":$grid,
                        "int64_t":$slabs, "int64_t":$slab_bytes,
                        DefaultValuedParameter<"bool", "false">:$scattered);
  let assemblyFormat = [{
    `<` $kernel `grid` $grid `,` struct($slabs, $slab_bytes, $scattered) `>`
  }];
}

def Plan_Access : I32Enum<"Access", "how a launch uses an operand", [
    I32EnumCase<"Read", 0, "read">,
    I32EnumCase<"Write", 1, "write">,
    I32EnumCase<"Scratch", 2, "scratch">]> {
  let cppNamespace = "::moe::plan";
}

def Plan_Device : I32EnumAttr<"Device", "what runs a launch", [
    I32EnumAttrCase<"Target", 0, "target">,
    I32EnumAttrCase<"Link", 1, "link">,
    I32EnumAttrCase<"Host", 2, "host">]> {
  let cppNamespace = "::moe::plan";
}

def Plan_CodeKind : I32EnumAttr<"CodeKind", "a format of machine code", [
    I32EnumAttrCase<"SharedObject", 0, "shared_object">,
    I32EnumAttrCase<"Cubin", 1, "cubin">,
    I32EnumAttrCase<"Ptx", 2, "ptx">,
    I32EnumAttrCase<"CodeObject", 3, "code_object">,
    I32EnumAttrCase<"Spirv", 4, "spirv">]> {
  let cppNamespace = "::moe::plan";
}

#endif // MOE_DIALECT_PLAN_PLANDIALECT_TD
