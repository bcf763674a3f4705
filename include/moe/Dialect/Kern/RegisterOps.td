// Work on values in registers that `arith` and `vector` cannot say.

#ifndef MOE_DIALECT_KERN_REGISTEROPS_TD
#define MOE_DIALECT_KERN_REGISTEROPS_TD

include "moe/Dialect/Kern/KernBase.td"

def Kern_BitcastOp : Kern_Op<"bitcast", [Pure]> {
  let summary = "The same bits as another type, with any number of lanes";
  let description = [{
    ```mlir
    %pair = kern.bitcast %word : i32 to vector<2xbf16>
    ```
  }];
  let arguments = (ins Kern_Data:$value);
  let results = (outs Kern_Data:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `to` type($result)";
  let hasVerifier = 1;
}

def Kern_PermuteBytesOp : Kern_Op<"permute_bytes", [Pure]> {
  let summary = "Picks four of eight bytes";
  let description = [{
    Nibble n of the selector, from 0 to 7, is the index in `high:low` of the
    result's byte n. With 8 added, the byte is all copies of that one's top bit.

    ```mlir
    %odd = kern.permute_bytes %low, %high by %selector
    ```
  }];
  let arguments = (ins I32:$low, I32:$high, I32:$selector);
  let results = (outs I32:$result);
  let assemblyFormat = "$low `,` $high `by` $selector attr-dict";
}

def Kern_Pinnable : AnyTypeOf<[I32, F32, FixedVectorOfRankAndType<[1], [I16, I32]>]>;

def Kern_PinOp : Kern_Op<"pin", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Fixes a value in a register at this point of the program";
  let description = [{
    LLVM moves pure arithmetic freely, also across the fences of asynchronous
    matrix instructions. What makes `value` stays before this op, and what uses
    the result stays after it. GPUs pin scalars, and CPUs pin vectors.
  }];
  let arguments = (ins Kern_Pinnable:$value);
  let results = (outs Kern_Pinnable:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Kern_KeepOrderOp : Kern_Op<"keep_order"> {
  let summary = "Asks the scheduler to move no instruction past this point";
  let description = [{
    A hint that changes no result. Left to itself, AMD's scheduler delays loads
    that were meant to be early, and hoists others until registers spill.
  }];
  let assemblyFormat = "attr-dict";
}

class Kern_Lanes<list<Type> elements> : FixedVectorOfRankAndType<[1], elements>;

// Each takes whole registers of the CPU target's instruction set.
class Kern_BytewiseOp<string mnemonic>
    : Kern_Op<mnemonic, [Pure, SameOperandsAndResultType]> {
  let arguments = (ins Kern_Lanes<[I8]>:$a, Kern_Lanes<[I8]>:$b);
  let results = (outs Kern_Lanes<[I8]>:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Kern_LookUpBytesOp : Kern_BytewiseOp<"look_up_bytes"> {
  let summary = "For each index of `b`, below 16, that byte of the same 16 of `a`";
}

def Kern_LookUpOp : Kern_Op<"look_up", [Pure, AllTypesMatch<["positions", "result"]>]> {
  let summary = "For each lane, the entry at its position in a constant array";
  let description = [{
    For a whole register of AVX-512. No position may lie outside the array.

    ```mlir
    %powers = kern.look_up %places : vector<32xi16> in dense<[1, 3, 9]> : tensor<3xi16>
    ```
  }];
  let arguments = (ins Kern_Lanes<[I16]>:$positions, SignlessIntElementsAttr<16>:$entries);
  let results = (outs Kern_Lanes<[I16]>:$result);
  let assemblyFormat = "$positions `:` type($result) `in` $entries attr-dict";
}

def Kern_ApplySignsOp : Kern_BytewiseOp<"apply_signs"> {
  let summary = "Each byte of `a` times the sign (-1, 0 or 1) of that of `b`";
}

def Kern_DotPairsOp : Kern_Op<"dot_pairs", [Pure, AllTypesMatch<["a", "b"]>]> {
  let summary = "Adds each two neighbouring products into a lane twice as wide";
  let description = [{
    Lanes are signed, except bytes of `a`. Sums of bytes' products saturate.

    ```mlir
    %halves = kern.dot_pairs %a, %b : vector<32xi8> -> vector<16xi16>
    ```
  }];
  let arguments = (ins Kern_Lanes<[I8, I16]>:$a, Kern_Lanes<[I8, I16]>:$b);
  let results = (outs Kern_Lanes<[I16, I32]>:$result);
  let assemblyFormat = "operands attr-dict `:` type($a) `->` type($result)";
  let hasVerifier = 1;
}

def Kern_DotQuadsOp : Kern_Op<"dot_quads", [Pure, AllTypesMatch<["a", "b"]>,
                                            AllTypesMatch<["sums", "result"]>]> {
  let summary = "Adds each four neighbouring products of bytes to a lane of `sums`";
  let description = [{
    Bytes are signed, or with `unsigned` only those of `b`.

    ```mlir
    %next = kern.dot_quads unsigned %a, %b + %sums : vector<64xi8> -> vector<16xi32>
    ```
  }];
  let arguments = (ins Kern_Lanes<[I8]>:$a, Kern_Lanes<[I8]>:$b,
                       Kern_Lanes<[I32]>:$sums, UnitAttr:$is_unsigned);
  let results = (outs Kern_Lanes<[I32]>:$result);
  let assemblyFormat = [{
    (`unsigned` $is_unsigned^)? $a `,` $b `+` $sums attr-dict `:` type($a) `->`
    type($result)
  }];
  let hasVerifier = 1;
}

#endif // MOE_DIALECT_KERN_REGISTEROPS_TD
