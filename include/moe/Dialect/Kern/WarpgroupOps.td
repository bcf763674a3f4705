// Hopper's asynchronous machinery: bulk copies, clusters and wgmma.

#ifndef MOE_DIALECT_KERN_WARPGROUPOPS_TD
#define MOE_DIALECT_KERN_WARPGROUPOPS_TD

include "moe/Dialect/Kern/KernBase.td"

def Kern_NeedsWarpgroups : NativeOpTrait<"NeedsWarpgroups"> {
  let cppNamespace = "::moe::kern";
}

class Kern_WarpgroupOp<string mnemonic, list<Trait> traits = []>
    : Kern_Op<mnemonic, !listconcat(traits, [Kern_NeedsWarpgroups])> {
  let assemblyFormat = "attr-dict";
}

def Kern_MbarrierInitOp : Kern_WarpgroupOp<"mbarrier_init"> {
  let summary = "Makes 8 bytes a barrier whose phases take so many arrivals";
  let arguments = (ins Kern_SharedPointer:$barrier, I32:$arrivals);
  let assemblyFormat = "$barrier `for` $arrivals attr-dict";
}

def Kern_MbarrierArriveOp : Kern_WarpgroupOp<"mbarrier_arrive"> {
  let summary = "Arrives at a barrier of this block, or of another in its cluster";
  let arguments = (ins AnyTypeOf<[Kern_SharedPointer, Kern_ClusterPointer]>:$barrier);
  let assemblyFormat = "$barrier attr-dict `:` type($barrier)";
}

def Kern_MbarrierExpectOp : Kern_WarpgroupOp<"mbarrier_expect"> {
  let summary = "Arrives, and makes the phase wait for so many bytes of bulk copies";
  let arguments = (ins Kern_SharedPointer:$barrier, I32:$bytes);
  let assemblyFormat = "$barrier `bytes` $bytes attr-dict";
}

def Kern_MbarrierArriveAfterCopiesOp
    : Kern_WarpgroupOp<"mbarrier_arrive_after_copies"> {
  let summary = "Arrives once the thread's earlier `kern.copy_async`s are done";
  let arguments = (ins Kern_SharedPointer:$barrier);
  let assemblyFormat = "$barrier attr-dict";
}

def Kern_MbarrierWaitOp : Kern_WarpgroupOp<"mbarrier_wait"> {
  let summary = "Waits until the barrier's phase of this parity is complete";
  let arguments = (ins Kern_SharedPointer:$barrier, I32:$parity);
  let assemblyFormat = "$barrier `parity` $parity attr-dict";
}

def Kern_CopyBulkOp : Kern_WarpgroupOp<"copy_bulk"> {
  let summary = "Starts a copy from global to shared memory, which a barrier counts";
  let description = [{
    With more than one of `blocks`, it goes to the same place and barrier in so
    many blocks of the cluster. With `evict_first`, L2 drops these bytes first.

    ```mlir
    kern.copy_bulk %source to %stage bytes 9216 blocks 2 signals %full evict_first
    ```
  }];
  let arguments = (ins Kern_GenericPointer:$source, Kern_SharedPointer:$destination,
                       Kern_SharedPointer:$barrier,
                       ConfinedAttr<I32Attr, [IntPositive]>:$bytes,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<16>]>:$blocks,
                       UnitAttr:$evict_first);
  let assemblyFormat = [{
    $source `to` $destination `bytes` $bytes `blocks` $blocks `signals` $barrier
    (`evict_first` $evict_first^)? attr-dict
  }];
}

def Kern_CopyBoxOp : Kern_WarpgroupOp<"copy_box"> {
  let summary = "Starts a bulk copy of one box of a tensor, to swizzled rows";
  let description = [{
    `source` is an operand with a `kern.tensor_map`, and `corner` has an index for
    each of its dimensions. What lies outside the tensor becomes zeros. The rest
    is as for `kern.copy_bulk`.

    ```mlir
    kern.copy_box %weights[%column, %row] to %stage blocks 1 signals %full
    ```
  }];
  let arguments = (ins Kern_GenericPointer:$source, Variadic<I32>:$corner,
                       Kern_SharedPointer:$destination, Kern_SharedPointer:$barrier,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<16>]>:$blocks,
                       UnitAttr:$evict_first);
  let assemblyFormat = [{
    $source `[` $corner `]` `to` $destination `blocks` $blocks `signals` $barrier
    (`evict_first` $evict_first^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Kern_FenceAsyncOp : Kern_WarpgroupOp<"fence_async"> {
  let summary = "Lets bulk copies and wgmma see the thread's stores to shared memory";
}

def Kern_NamedBarrierOp : Kern_WarpgroupOp<"named_barrier"> {
  let summary = "A barrier for only some of the block's warps";
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<15>]>:$id,
                       ConfinedAttr<I32Attr, [IntPositive]>:$threads);
  let assemblyFormat = "$id `threads` $threads attr-dict";
}

def Kern_ClusterRankOp : Kern_WarpgroupOp<"cluster_rank", [Pure]> {
  let summary = "The block's index in its cluster";
  let results = (outs I32:$result);
}

def Kern_ClusterAddressOp : Kern_WarpgroupOp<"cluster_address", [Pure]> {
  let summary = "The same place in the shared memory of another block of the cluster";
  let arguments = (ins Kern_SharedPointer:$address, I32:$rank);
  let results = (outs Kern_ClusterPointer:$result);
  let assemblyFormat = "$address `in` $rank attr-dict";
}

def Kern_ClusterBarrierOp : Kern_WarpgroupOp<"cluster_barrier"> {
  let summary = "Waits for all threads of the cluster and orders their accesses";
}

def Kern_SetRegistersOp : Kern_WarpgroupOp<"set_registers"> {
  let summary = "Lowers the warpgroup's registers per thread, or with `more` raises them";
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<24>, IntMaxValue<256>]>:$count,
                       UnitAttr:$more);
  let assemblyFormat = "(`more` $more^)? $count attr-dict";
}

def Kern_WarpgroupFenceOp : Kern_WarpgroupOp<"warpgroup_fence"> {
  let summary = "Orders writes to registers before the products that follow";
}

def Kern_WarpgroupMmaOp
    : Kern_WarpgroupOp<"warpgroup_mma", [AttrSizedOperandSegments]> {
  let summary = "Starts a warpgroup's product of 64 rows by N columns, 32 bytes deep";
  let description = [{
    Each of four warps holds 16 rows of `a` as in `kern.mma`, and four sums for
    every 8 of the N columns. `b` is the descriptor of a tile in shared memory, and
    `a` may be one too, of 16-bit columns if it is `transposed`. With `a` in
    registers, a false `adds` makes it ignore the sums. The results are valid once
    the instruction's group has been waited for.

    ```mlir
    %r:4 = kern.warpgroup_mma bf16 [%a0, %a1, %a2, %a3 : i32, i32, i32, i32] x %b
        + [%s0, %s1, %s2, %s3] : f32, f32, f32, f32
    ```
  }];
  let arguments = (ins TypeAttrOf<AnyTypeOf<[BF16, F16, F8E4M3FN]>>:$element,
                       Variadic<AnyTypeOf<[I32, I64]>>:$a, I64:$b,
                       Variadic<F32>:$sums, Optional<I1>:$adds,
                       UnitAttr:$transposed);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = [{
    $element ` ` `[` $a `:` type($a) `]` (`transposed` $transposed^)?
    `x` $b `+` `[` $sums `]` (`if` $adds^)? attr-dict `:` type($results)
  }];
  let hasVerifier = 1;
}

def Kern_RoundToE4M3Op : Kern_WarpgroupOp<"round_to_e4m3", [Pure]> {
  let summary = "Two floats as the nearest finite 8-bit floats, `low` in the low byte";
  let arguments = (ins F32:$low, F32:$high);
  let results = (outs I16:$result);
  let assemblyFormat = "$low `,` $high attr-dict";
}

def Kern_WarpgroupCommitOp : Kern_WarpgroupOp<"warpgroup_commit"> {
  let summary = "Makes a group of the products since the last commit";
}

def Kern_WarpgroupWaitOp : Kern_WarpgroupOp<"warpgroup_wait"> {
  let summary = "Waits for all but the `pending` latest groups of products";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

#endif // MOE_DIALECT_KERN_WARPGROUPOPS_TD
