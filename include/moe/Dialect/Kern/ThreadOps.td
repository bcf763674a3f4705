// The grid, and what the threads of a block or a warp do together.

#ifndef MOE_DIALECT_KERN_THREADOPS_TD
#define MOE_DIALECT_KERN_THREADOPS_TD

include "moe/Dialect/Kern/KernBase.td"

class Kern_IndexOp<string mnemonic> : Kern_Op<mnemonic, [Pure]> {
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Kern_BlockIdOp : Kern_IndexOp<"block_id"> {
  let summary = "The block's index in the one-dimensional grid";
}

def Kern_BlockCountOp : Kern_IndexOp<"block_count"> {
  let summary = "The number of blocks in the launch";
}

def Kern_ThreadIdOp : Kern_IndexOp<"thread_id"> {
  let summary = "The thread's index in its block; zero on the CPU";
}

def Kern_AwaitPredecessorOp : Kern_Op<"await_predecessor"> {
  let summary = "Waits for the previous launch, then lets the next one start";
  let description = [{
    Before this op a kernel may read only what the previous launch does not
    write, and may write no global memory. Since the next launch starts only
    afterwards, no more than two launches are ever under way.
    `--plan-verify` proves that every launch keeps to this.
  }];
  let assemblyFormat = "attr-dict";
}

def Kern_BarrierOp : Kern_Op<"barrier"> {
  let summary = "Waits for the block's threads and orders shared memory";
  let description = [{
    With `global` it also orders the block's own accesses to global memory.

    ```mlir
    kern.barrier global
    ```
  }];
  let arguments = (ins UnitAttr:$global);
  let assemblyFormat = "(`global` $global^)? attr-dict";
}

def Kern_WarpBarrierOp : Kern_Op<"warp_barrier"> {
  let summary = "Waits for the warp's threads and orders shared memory";
  let assemblyFormat = "attr-dict";
}

def Kern_ShuffleOp : Kern_Op<"shuffle", [AllTypesMatch<["value", "result"]>]> {
  let summary = "The value that another lane of the warp holds";
  let description = [{
    ```mlir
    %first = kern.shuffle %value from %zero : f32
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, F32]>:$value, I32:$lane);
  let results = (outs AnyTypeOf<[I32, F32]>:$result);
  let assemblyFormat = "$value `from` $lane attr-dict `:` type($value)";
}

def Kern_WarpMaxOp : Kern_Op<"warp_max"> {
  let summary = "The largest signed value in the warp";
  let arguments = (ins I32:$value);
  let results = (outs I32:$result);
  let assemblyFormat = "$value attr-dict";
}

def Kern_MatchingLanesOp : Kern_Op<"matching_lanes"> {
  let summary = "A bit for each lane of the warp that holds the same value";
  let description = [{
    The result is an i32, unless the warp has 64 lanes:

    ```mlir
    %peers = kern.matching_lanes %value : i64
    ```
  }];
  let arguments = (ins I32:$value);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = "$value attr-dict `` custom<LaneMask>(type($result))";
}

def Kern_CopyAsyncOp : Kern_Op<"copy_async"> {
  let summary = "Starts to copy 16 aligned bytes from global to shared memory";
  let description = [{
    Only for targets with asynchronous copies.

    ```mlir
    kern.copy_async %source to %destination
    kern.commit_copies
    kern.await_copies 0
    ```
  }];
  let arguments = (ins Kern_GenericPointer:$source,
                       Kern_SharedPointer:$destination);
  let assemblyFormat = "$source `to` $destination attr-dict";
}

def Kern_CommitCopiesOp : Kern_Op<"commit_copies"> {
  let summary = "Makes a group of the thread's copies since the last commit";
  let assemblyFormat = "attr-dict";
}

def Kern_AwaitCopiesOp : Kern_Op<"await_copies"> {
  let summary = "Waits for all but the thread's `pending` latest groups";
  let description = [{
    Other threads see the copied bytes after a barrier.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Kern_MmaOp : Kern_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "The target's matrix instruction: `a` times `b` plus f32 sums";
  let description = [{
    The operands are the instruction's own registers. Those of `a` and `b` hold
    pairs of bf16, or with `f16` of that type. `a` has 16 rows, and the depth is
    16. Lane l holds:

    | Instruction | Registers | Of `a` | Of `b` | Sum i |
    |---|---|---|---|---|
    | `mma.sync`, with l = 4g+c | 4, 2, 4 | Rows g, g+8, g, g+8 | Column g of 8 | Row g+8(i/2), column 2c+i%2 |
    | CDNA's `v_mfma` | 2, 2, 4 | Row l%16 | Column l%16 | Row 4(l/16)+i, column l%16 |
    | RDNA 4's `v_wmma` | 4, 4, 8 | Row l%16 | Column l%16 | Row 8(l/16)+i, column l%16 |
    | RDNA 3's `v_wmma` | 8, 8, 8 | Row l%16 | Column l%16 | Row 2i+l/16, column l%16 |
    | `v_dot2` | 1, 1, 1 | Its own pair | Its own pair | Its own |

    Lanes with the same c, or the same l/16, hold the same terms of the depth,
    in the same order for `a` and `b`. With `mma.sync` those are 2c, 2c+1, 2c+8
    and 2c+9. On RDNA 3 a lane holds all 16, and lanes l and l+16 must agree.

    ```mlir
    %r:4 = kern.mma [%a0, %a1, %a2, %a3] x [%b0, %b1] + [%s0, %s1, %s2, %s3]
        : f32, f32, f32, f32
    %dot = kern.mma f16 [%a0] x [%b0] + [%s0] : f32
    ```
  }];
  let arguments = (ins Variadic<I32>:$a, Variadic<I32>:$b, Variadic<F32>:$sums,
                       UnitAttr:$f16);
  let results = (outs Variadic<F32>:$results);
  let assemblyFormat = [{
    (`f16` $f16^)? ` ` `[` $a `]` `x` `[` $b `]` `+` `[` $sums `]` attr-dict
    `:` type($results)
  }];
  let hasVerifier = 1;
}

def Kern_IntegerMmaOp : Kern_Op<"integer_mma", [AttrSizedOperandSegments]> {
  let summary = "`mma.sync` on signed bytes, with i32 sums";
  let description = [{
    As `kern.mma`, with four bytes in a register: the terms from 4c on, and in
    the second half of the registers, if there is one, those from 4c+16 on.
    With one register of each kind, it is a lane's own dot product.

    ```mlir
    %r:4 = kern.integer_mma [%a0, %a1] x [%b0] + [%s0, %s1, %s2, %s3]
        : i32, i32, i32, i32
    ```
  }];
  let arguments = (ins Variadic<I32>:$a, Variadic<I32>:$b, Variadic<I32>:$sums);
  let results = (outs Variadic<I32>:$results);
  let assemblyFormat = [{
    ` ` `[` $a `]` `x` `[` $b `]` `+` `[` $sums `]` attr-dict `:` type($results)
  }];
  let hasVerifier = 1;
}

#endif // MOE_DIALECT_KERN_THREADOPS_TD
