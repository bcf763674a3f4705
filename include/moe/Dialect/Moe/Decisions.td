// The attributes that hold the compiler's decisions about a fused function.

#ifndef MOE_DIALECT_MOE_DECISIONS_TD
#define MOE_DIALECT_MOE_DECISIONS_TD

include "moe/Dialect/Moe/DecisionEnums.td"
include "moe/Dialect/Moe/MoeBase.td"

class Moe_Attr<string name, string keyword> : AttrDef<Moe_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

class Moe_Flag : DefaultValuedParameter<"bool", "false">;
class Moe_Count<string standard> : DefaultValuedParameter<"int64_t", standard>;

def Moe_TargetAttr : Moe_Attr<"Target", "target"> {
  let summary = "the device that a module is compiled for";
  let description = [{
    `--moe-set-target` puts it on the module, as `moe.target`. Every later pass
    reads it there, and a lowering for another target refuses the module.

    ```mlir
    module attributes {moe.target = #moe.target<sm_90a>} {}
    ```
  }];
  let parameters = (ins StringRefParameter<>:$name);
  let assemblyFormat = "`<` custom<Keyword>($name) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{ const Target &getTarget() const; }];
}

// Layouts of weights: the entries of `moe.layouts`.

def Moe_TilesAttr : Moe_Attr<"Tiles", "tiles"> {
  let summary = "a weight in tiles of 16 rows, as a GPU's lanes load them";
  let description = [{
    Lanes decode a tile, which is `depth` columns deep, into matrix operands of
    the given type. With `results = permuted` the rows are ordered so that a GEMM
    writes `permuted` rows, for a `#moe.warpgroup_gemm` to read. With
    `scattered = true` each expert may lie anywhere, and a table has its place:
    Vulkan limits the size of a buffer. With `in_place = true` floats stay as the
    file holds them, and kernels gather their tiles from the rows.

    ```mlir
    #moe.tiles<bf16, depth = 128, results = permuted>
    ```
  }];
  let parameters = (ins "::mlir::Type":$operand, "int64_t":$depth,
                        DefaultValuedParameter<"ColumnOrder",
                                               "ColumnOrder::Natural">:$results,
                        DefaultValuedParameter<"bool", "false">:$scattered,
                        DefaultValuedParameter<"bool", "false">:$in_place);
  let assemblyFormat =
      "`<` $operand `,` struct($depth, $results, $scattered, $in_place) `>`";
}

def Moe_StripsAttr : Moe_Attr<"Strips", "strips"> {
  let summary = "a quantised weight with its rows interleaved, for the CPU";
  let description = [{
    A product with strips multiplies integers, and spares the work of
    transposing the rows.

    ```mlir
    #moe.strips<rows = 16>
    ```
  }];
  let parameters = (ins "int64_t":$rows);
}

def Moe_FileLayoutAttr : Moe_Attr<"FileLayout", "file_layout"> {
  let summary = "a weight as the model's file holds it, with no copy";
  let assemblyFormat = ?;
}

// Encodings of activations.

def Moe_RowsAttr : Moe_Attr<"Rows", "rows"> {
  let summary = "how the rows of an activation are stored";
  let description = [{
    The element type, and any of these:

    | Trait | Meaning |
    |---|---|
    | `padded` | A row is filled with zeros to a multiple of 128 columns |
    | `sorted` | Rows are in the order of their experts |
    | `permuted` | Each 128 columns are in the order in which lanes hold weights |
    | `row_scaled` | Each row is divided by a power of four, which is kept beside it |
    | `block_scaled` | Each 32 columns share an f32 scale |

    ```mlir
    #moe.rows<f32>
    #moe.rows<bf16, padded, sorted>
    ```
  }];
  let parameters = (ins "::mlir::Type":$element,
                        DefaultValuedParameter<"RowTraits",
                                               "RowTraits::None">:$traits);
  let assemblyFormat = "`<` $element (`,` $traits^)? `>`";
  let builders = [AttrBuilderWithInferredContext<(ins "::mlir::Type":$element,
      CArg<"RowTraits", "RowTraits::None">:$traits), [{
    return $_get(element.getContext(), element, traits);
  }]>];
  let extraClassDeclaration = [{
    bool has(RowTraits trait) const {
      return bitEnumContainsAll(getTraits(), trait);
    }
  }];
}

// Schedules.

def Moe_RangeAttr : Moe_Attr<"Range", "range"> {
  let summary = "an op's kernel for a range of token counts";
  let description = [{
    An entry of a `#moe.schedule`. A matmul's also has the encodings of its input
    and its result, which `--moe-assign-encodings` adds where they are left out.
  }];
  let parameters = (ins "int64_t":$max_tokens, "::mlir::Attribute":$kernel,
                        OptionalParameter<"RowsAttr">:$input,
                        OptionalParameter<"RowsAttr">:$output);
  let assemblyFormat = [{
    `up_to` $max_tokens `:` $kernel (`reads` $input^ `writes` $output)?
  }];
}

def Moe_ScheduleAttr : Moe_Attr<"Schedule", "schedule"> {
  let summary = "an op's kernels for all token counts";
  let description = [{
    The `moe.schedule` of a matmul, or of a router with its weight. Each range
    starts where the one before ends, and the last ends at the module's
    `moe.max_tokens`.

    ```mlir
    #moe.schedule<
      up_to 8: #moe.matvec<slices = 4, batch = 2> reads <f32> writes <f32>,
      up_to 2048: #moe.multistage_gemm<tile_height = 96, stages = 3>>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"RangeAttr">:$ranges);
  let assemblyFormat = ?;
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The range that holds `tokens`, or null.
    RangeAttr at(int64_t tokens) const;
  }];
}

def Moe_MatvecAttr : Moe_Attr<"Matvec", "matvec"> {
  let summary = "a GPU's matmul for few tokens, in which each slot reads its expert";
  let description = [{
    `slices` warps share a row's depth, and each has `batch` tiles in flight. With
    `reroutes` each block repeats the router's top-k rather than wait for it. With
    `sums_slots` it also does the `moe.combine` that follows.
  }];
  let parameters = (ins "int64_t":$slices, "int64_t":$batch, Moe_Flag<>:$reroutes,
                        Moe_Flag<>:$sums_slots);
}

def Moe_MultistageGemmAttr : Moe_Attr<"MultistageGemm", "multistage_gemm"> {
  let summary = "the grouped GEMM of any GPU";
  let description = [{
    A block takes up to `tile_height` rows of one expert, which pass through so
    many `stages` of shared memory. With `integers` it rounds them to 8 bits in
    blocks, and multiplies bytes.
  }];
  let parameters = (ins "int64_t":$tile_height, "int64_t":$stages,
                        Moe_Flag<>:$integers);
}

def Moe_WarpgroupGemmAttr : Moe_Attr<"WarpgroupGemm", "warpgroup_gemm"> {
  let summary = "Hopper's persistent grouped GEMM";
  let description = [{
    | Parameter | Meaning |
    |---|---|
    | `tile_height` | The most rows of one expert that a block takes at once |
    | `cluster_blocks` | With 2, a cluster takes two tiles and loads their weights once |
    | `streams_weights` | Few jobs read the same weights, so L2 drops those first |
    | `split_k` | The last jobs are cut into this many parts along the depth, so that all blocks finish together |
    | `split_jobs` | The most jobs to cut, counting each block of a cluster |
    | `parts_overlap` | The parts run together. Otherwise each starts from the last one's sums, which changes no bit |
    | `resident_blocks` | With 2, two blocks share a multiprocessor, so that one decodes while the other waits |
    | `fp8` | It rounds the rows to 8-bit floats, as the weights are |
  }];
  let parameters = (ins "int64_t":$tile_height, Moe_Count<"1">:$cluster_blocks,
                        Moe_Flag<>:$streams_weights, Moe_Count<"1">:$split_k,
                        Moe_Count<"0">:$split_jobs, Moe_Flag<>:$parts_overlap,
                        Moe_Count<"1">:$resident_blocks, Moe_Flag<>:$fp8);
}

def Moe_FmaProductAttr : Moe_Attr<"FmaProduct", "fma_product"> {
  let summary = "a GPU's f32 product, such as a router's, by scalar instructions";
  let description = [{
    A block has so many `tokens` and `rows`, and its `warps` share their depth.
  }];
  let parameters = (ins "int64_t":$tokens, "int64_t":$rows, "int64_t":$warps);
}

def Moe_Bf16x3ProductAttr : Moe_Attr<"Bf16x3Product", "bf16x3_product"> {
  let summary = "a GPU's f32 product on matrix instructions, with each f32 as three bf16";
  let description = [{
    A block has `tile` rows by as many tokens.
  }];
  let parameters = (ins "int64_t":$tile);
}

def Moe_CpuProductAttr : Moe_Attr<"CpuProduct", "cpu_product"> {
  let summary = "the CPU's matmul";
  let description = [{
    Threads share the work as so many `blocks` for each 32 tokens. The input's
    encoding decides between integer and f32 arithmetic.
  }];
  let parameters = (ins "int64_t":$blocks);
}

#endif // MOE_DIALECT_MOE_DECISIONS_TD
