#ifndef MOE_DIALECT_PLAN_PLANOPS_TD
#define MOE_DIALECT_PLAN_PLANOPS_TD

include "moe/Dialect/Plan/PlanDialect.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"

// No op is free of side effects, so no generic pass merges two buffers, moves a
// launch or drops a keep-alive edge.
class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

class Plan_MemoryOp<string mnemonic, string parent, list<Trait> traits = []>
    : Plan_Op<mnemonic, !listconcat(traits, [HasParent<parent>,
        DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>])> {
  let results = (outs Plan_MemoryType:$memory);
  let hasVerifier = 1;
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(::mlir::OpAsmSetValueNameFn setName) {
      setName(getMemory(), getName());
    }
  }];
}

def Plan_Count : TypedSignlessIntegerAttrBase<I64, "int64_t", "a count"> {
  let convertFromStorage = "$_self.getInt()";
}

def Plan_ProgramOp : Plan_Op<"program", [Symbol, IsolatedFromAbove, SingleBlock,
                                         NoTerminator, NoRegionArguments]> {
  let summary = "the ports, weights and variants of one kind of layer";
  let description = [{
    The variants ascend and cover the token counts from 1 without gaps. A batch
    that is longer than the last variant allows runs in chunks. `workspace`,
    which the planner sets, is enough for every variant.

    ```mlir
    plan.program @layer workspace <4096T + 0> {
      %x = plan.input "x" : tensor<?x1024xf32>
      %y = plan.output "y" : tensor<?x1024xf32>
      plan.variant 1 to 512 { ... }
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       OptionalAttr<Plan_AffineAttr>:$workspace);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $sym_name (`workspace` $workspace^)? attr-dict-with-keyword $bodyRegion
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The most tokens that one pass over the launches takes.
    int64_t getChunkTokens();
  }];
}

class Plan_PortOp<string mnemonic> : Plan_MemoryOp<mnemonic, "ProgramOp"> {
  let arguments = (ins StrAttr:$name, TypeAttrOf<AnyRankedTensor>:$tensor_type);
  let assemblyFormat = "$name attr-dict `:` $tensor_type";
}

def Plan_InputOp : Plan_PortOp<"input"> {
  let summary = "a dense tensor of the caller's, which launches only read";
  let description = [{
    ```mlir
    %x = plan.input "x" : tensor<?x2048xf32>
    ```
  }];
}

def Plan_OutputOp : Plan_PortOp<"output"> {
  let summary = "a dense tensor of the caller's, which every variant writes";
  let description = [{
    ```mlir
    %ids = plan.output "ids" : tensor<?x8xi32>
    ```
  }];
}

def Plan_WeightOp : Plan_MemoryOp<"weight", "ProgramOp",
    [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "a model tensor, as the file holds it or repacked";
  let description = [{
    Each `plan.layer` says which tensor this is; the name is only for readers.
    With `slice`, it is a range of the first dimension, as in `moe.weight`. An
    `offloaded` one stays in host memory, where a GPU reads it over the link.
    Kernels read the columns of a `column_major` one, unless it is `turned` into
    rows as it loads.

    ```mlir
    %up = plan.weight "up" "q4_k" [128, 768, 2048] packing
        <@kernels::@pack grid <768T ceildiv 64 * 1 + 0>,
         slabs = 128, slab_bytes = 884736>
    ```
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$format, DenseI64ArrayAttr:$shape,
                       OptionalAttr<Plan_Count>:$first_expert,
                       OptionalAttr<Plan_Count>:$source_experts,
                       OptionalAttr<Plan_PackingAttr>:$packing,
                       UnitAttr:$offloaded, UnitAttr:$column_major,
                       UnitAttr:$turned);
  let assemblyFormat = [{
    $name $format $shape (`slice` $first_expert^ `of` $source_experts)?
    (`column_major` $column_major^)? (`turned` $turned^)?
    (`packing` $packing^)? (`offloaded` $offloaded^)? attr-dict
  }];
}

def Plan_CacheOp : Plan_Op<"cache", [HasParent<"ProgramOp">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "the GPU's cache of offloaded experts, which outlasts a run";
  let description = [{
    All layers of a context share the `slots`, each of which holds one expert in
    at least `slot_bytes`, and the `directory`, which has `entry_bytes` for each
    slot. Every layer has a `history` of its own. A run needs as many slots as it
    has `uses`, up to its number of `experts`.

    Other layers change the slots between runs, so a variant may read them only
    after it has written them. The `forecast` is all the workspace that launches
    on the link have. The `mailbox` lies in host memory, and holds the ports of
    launches on the host.

    ```mlir
    %directory, %history, %slots, %forecast, %mailbox = plan.cache experts 128
        uses <8T + 0> slot_bytes 2801664 entry_bytes 8 history_bytes 1548
        forecast_bytes 591104 mailbox_bytes 16781568
    ```
  }];
  let arguments = (ins Plan_Count:$experts, Plan_AffineAttr:$uses,
                       Plan_Count:$slot_bytes, Plan_Count:$entry_bytes,
                       Plan_Count:$history_bytes, Plan_Count:$forecast_bytes,
                       Plan_Count:$mailbox_bytes);
  let results = (outs Plan_MemoryType:$directory, Plan_MemoryType:$history,
                      Plan_MemoryType:$slots, Plan_MemoryType:$forecast,
                      Plan_MemoryType:$mailbox);
  let assemblyFormat = [{
    `experts` $experts `uses` $uses `slot_bytes` $slot_bytes
    `entry_bytes` $entry_bytes `history_bytes` $history_bytes
    `forecast_bytes` $forecast_bytes `mailbox_bytes` $mailbox_bytes attr-dict
  }];
  let hasVerifier = 1;
}

def Plan_VariantOp : Plan_Op<"variant", [HasParent<"ProgramOp">, SingleBlock,
                                         NoTerminator, NoRegionArguments]> {
  let summary = "the launches for a range of token counts, both ends included";
  let description = [{
    ```mlir
    plan.variant 1 to 16 {
      plan.launch @kernels::@copy grid <1T ceildiv 1 * 1 + 0> (read %x, write %y)
    }
    ```
  }];
  let arguments = (ins Plan_Count:$min_tokens, Plan_Count:$max_tokens);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $min_tokens `to` $max_tokens attr-dict-with-keyword $bodyRegion
  }];
  let hasVerifier = 1;
}

def Plan_BufferOp : Plan_MemoryOp<"buffer", "VariantOp"> {
  let summary = "a part of the workspace";
  let description = [{
    It lives from the first launch that names it to the last, both included, and
    starts with undefined contents. The planner sets the offset.

    ```mlir
    %hidden = plan.buffer "hidden" size <8192T + 0> offset <256T + 1024>
    ```
  }];
  let arguments = (ins StrAttr:$name, Plan_AffineAttr:$size,
                       OptionalAttr<Plan_AffineAttr>:$offset);
  let assemblyFormat = "$name `size` $size (`offset` $offset^)? attr-dict";
}

def Plan_LaunchOp : Plan_Op<"launch", [HasParent<"VariantOp">,
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "runs a kernel";
  let description = [{
    The kernel gets one pointer for each argument, then T. It may read what it
    writes. `scratch` means nothing before the launch or after it.

    `keeping` lists the keep-alive edges: memory that the kernel is not given,
    but that must hold its contents until this launch is over.

    A launch runs on the module's target, after the one before it, unless it names
    another device. The next launch that shares memory with it then waits for it.

    | Device | Starts | Runs |
    |---|---|---|
    | `link` | Once the cache's previous run has ended, beside the caller's work | The kernel, on a second stream |
    | `host` | When a launch has filled the mailbox | The same layer of the module `@host` |

    ```mlir
    plan.launch @kernels::@matmul grid <8T ceildiv 1 * 12 + 0>
        (read %staged, read %up, write %hidden) keeping(%x)
    plan.launch on host @host (write %mailbox)
    ```
  }];
  let arguments = (ins SymbolRefAttr:$kernel, OptionalAttr<Plan_GridAttr>:$grid,
                       Variadic<Plan_MemoryType>:$arguments,
                       DenseI32ArrayAttr:$accesses,
                       Variadic<Plan_MemoryType>:$kept,
                       DefaultValuedAttr<Plan_Device, "Device::Target">:$device);
  let assemblyFormat = [{
    (`on` $device^)? $kernel (`grid` $grid^)? ` `
    `(` custom<Arguments>($arguments, $accesses) `)`
    (`keeping` `(` $kept^ `)`)? attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Access getAccess(size_t argument) {
      return static_cast<Access>(getAccesses()[argument]);
    }
  }];
}

def Plan_LayerOp : Plan_Op<"layer", [HasParent<"::mlir::ModuleOp">,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "binds a program's weights to the tensors of one model layer";
  let description = [{
    ```mlir
    plan.layer 3 runs @layer with ["blk.3.ffn_gate_inp.weight"]
    ```
  }];
  let arguments = (ins Plan_Count:$index, FlatSymbolRefAttr:$program,
                       StrArrayAttr:$tensors);
  let assemblyFormat = "$index `runs` $program `with` $tensors attr-dict";
}

def Plan_CodeOp : Plan_Op<"code", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "the machine code of all kernels";
  let description = [{
    `features` are the extensions that CPU code needs, and `ptx` is what a cubin
    was assembled from.

    ```mlir
    plan.code shared_object features ["avx2"] ptx "" bytes "\7FELF..."
    ```
  }];
  let arguments = (ins Plan_CodeKind:$kind, StrArrayAttr:$features, StrAttr:$ptx,
                       StrAttr:$bytes);
  let assemblyFormat = [{
    $kind `features` $features `ptx` $ptx `bytes` $bytes attr-dict
  }];
}

#endif // MOE_DIALECT_PLAN_PLANOPS_TD
