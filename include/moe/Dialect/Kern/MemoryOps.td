// Addresses, and accesses to memory.

#ifndef MOE_DIALECT_KERN_MEMORYOPS_TD
#define MOE_DIALECT_KERN_MEMORYOPS_TD

include "moe/Dialect/Kern/KernBase.td"

def Kern_Ordering : I32EnumAttr<"Ordering", "how an access is ordered", [
    I32EnumAttrCase<"Plain", 0, "plain">,
    I32EnumAttrCase<"Volatile", 1, "volatile">,
    I32EnumAttrCase<"Acquire", 2, "acquire">,
    I32EnumAttrCase<"Release", 3, "release">,
    I32EnumAttrCase<"Publish", 4, "publish">]> {
  let cppNamespace = "::moe::kern";
}

def Kern_OffsetOp : Kern_Op<"offset", [Pure, AllTypesMatch<["base", "result"]>]> {
  let summary = "Moves a pointer by a signed number of bytes";
  let description = [{
    ```mlir
    %row = kern.offset %matrix by %bytes : !kern.ptr, i64
    ```
  }];
  let arguments = (ins Kern_AnyPointer:$base, AnySignlessInteger:$bytes);
  let results = (outs Kern_AnyPointer:$result);
  let assemblyFormat = "$base `by` $bytes attr-dict `:` type($base) `,` type($bytes)";
}

def Kern_LoadOp : Kern_Op<"load"> {
  let summary = "Reads a number or a vector";
  let description = [{
    A `volatile` load sees what other blocks write. With `acquire`, later
    accesses also see all that came before the matching `release` store.

    ```mlir
    %run = kern.load %row align 16 : !kern.ptr -> vector<4xf32>
    %flag = kern.load acquire %flags align 4 : !kern.ptr -> i32
    ```
  }];
  let arguments = (ins Arg<Kern_AnyPointer, "", [MemRead]>:$address,
                       I32Attr:$alignment,
                       DefaultValuedAttr<Kern_Ordering, "Ordering::Plain">:$ordering);
  let results = (outs Kern_Data:$result);
  let assemblyFormat = [{
    ($ordering^)? $address `align` $alignment attr-dict `:` type($address) `->`
    type($result)
  }];
  let hasVerifier = 1;
}

def Kern_StoreOp : Kern_Op<"store"> {
  let summary = "Writes a number or a vector";
  let description = [{
    `publish` is a `release` that the host may acquire too.

    ```mlir
    kern.store %sum to %cell align 4 : f32, !kern.ptr<shared>
    ```
  }];
  let arguments = (ins Kern_Data:$value, Kern_AnyPointer:$address,
                       I32Attr:$alignment,
                       DefaultValuedAttr<Kern_Ordering, "Ordering::Plain">:$ordering);
  let assemblyFormat = [{
    ($ordering^)? $value `to` $address `align` $alignment attr-dict `:`
    type($value) `,` type($address)
  }];
  let hasVerifier = 1;
}

def Kern_AtomicAddOp : Kern_Op<"atomic_add"> {
  let summary = "Adds to a word of shared memory, atomically for the block";
  let arguments = (ins I32:$value, Kern_SharedPointer:$address);
  let assemblyFormat = "$value `to` $address attr-dict";
}

def Kern_AtomicCountOp : Kern_Op<"atomic_count"> {
  let summary = "Gives a counter's value and adds one, atomically for the device";
  let description = [{
    After `last` comes zero.

    ```mlir
    %ticket = kern.atomic_count %counter until %last
    ```
  }];
  let arguments = (ins Kern_GenericPointer:$address, I32:$last);
  let results = (outs I32:$result);
  let assemblyFormat = "$address `until` $last attr-dict";
}

def Kern_PrefetchOp : Kern_Op<"prefetch"> {
  let summary = "Asks for a cache line in level 1 or 2; it need not exist";
  let arguments = (ins Kern_GenericPointer:$address,
                       ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<2>]>:$level);
  let assemblyFormat = "$address `level` $level attr-dict";
}

def Kern_StackOp : Kern_Op<"stack"> {
  let summary = "Memory of the thread's own, until the kernel ends";
  let description = [{
    An alignment of zero is the element's.

    ```mlir
    %codes = kern.stack 256 of i8 align 64
    ```
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$count,
                       TypeAttrOf<Kern_Data>:$element, I32Attr:$alignment);
  let results = (outs Kern_GenericPointer:$result);
  let assemblyFormat = "$count `of` $element `align` $alignment attr-dict";
  let hasVerifier = 1;
}

def Kern_SharedMemoryOp : Kern_Op<"shared_memory", [Pure]> {
  let summary = "The block's `kern.shared_bytes` of memory, 1024-aligned";
  let results = (outs Kern_SharedPointer:$result);
  let assemblyFormat = "attr-dict";
}

def Kern_LowBitsOp : Kern_Op<"low_bits", [Pure]> {
  let summary = "A pointer's lowest 32 bits: for shared memory, what descriptors hold";
  let arguments = (ins Kern_AnyPointer:$address);
  let results = (outs I32:$result);
  let assemblyFormat = "$address attr-dict `:` type($address)";
}

def Kern_TableOp : Kern_Op<"table", [Pure]> {
  let summary = "The address of a constant array";
  let description = [{
    ```mlir
    %powers = kern.table dense<[1, 3, 9]> : tensor<3xi16>
    ```
  }];
  let arguments = (ins AnyIntElementsAttr:$entries);
  let results = (outs Kern_GenericPointer:$result);
  let assemblyFormat = "$entries attr-dict";
}

#endif // MOE_DIALECT_KERN_MEMORYOPS_TD
