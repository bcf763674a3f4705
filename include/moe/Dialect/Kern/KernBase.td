// The `kern` dialect and its pointers.

#ifndef MOE_DIALECT_KERN_KERNBASE_TD
#define MOE_DIALECT_KERN_KERNBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kern_Dialect : Dialect {
  let name = "kern";
  let cppNamespace = "::moe::kern";
  let summary = "What kernel bodies need beyond the upstream dialects";
  let description = [{
    A kernel is a `func.func` that takes one pointer for each operand and then
    the token count. Its body is `arith`, `math`, `scf` and `vector` ops, and
    the ops here: those that each back end spells differently, and those that
    MLIR lacks. It names no back end's dialect.

    Memory is bytes behind pointers, since a weight's block is no array of one
    element type, as `memref` would need. The upstream `ptr` dialect has no
    stack and no atomic updates.

    | Attribute of a kernel | Meaning |
    |---|---|
    | `kern.threads` | The threads of a block. It marks a function as a kernel |
    | `kern.shared_bytes` | The size of `kern.shared_memory` |
    | `kern.persistent` | It loops over its work, so one block for each multiprocessor is enough |
    | `kern.resident_blocks` | A multiprocessor need hold only this many blocks, so each may have that share of the registers |
    | `kern.cluster_blocks` | It is launched in clusters of this many blocks |
    | `kern.awaits_predecessor` | On a declaration: the body had a `kern.await_predecessor` |

    An operand with a `kern.tensor_map` serves only `kern.copy_box`. For each
    dimension, from the fastest, that array has its extent, its stride in bytes, the
    extent of a box, and what each token adds to the extent. Elements have 16 bits, and a box's rows 128 bytes.
  }];
  let useDefaultTypePrinterParser = 1;
}

def Kern_Space : I32Enum<"Space", "an address space", [
    I32EnumCase<"Generic", 0, "generic">,
    I32EnumCase<"Shared", 1, "shared">,
    I32EnumCase<"Cluster", 2, "cluster">]> {
  let cppNamespace = "::moe::kern";
}

def Kern_PointerType : TypeDef<Kern_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "the address of a byte";
  let description = [{
    `!kern.ptr` points into an operand, a table or the stack,
    `!kern.ptr<shared>` into the block's shared memory, and `!kern.ptr<cluster>`
    into that of any block of its cluster.
  }];
  let parameters = (ins DefaultValuedParameter<"Space", "Space::Generic">:$space);
  let assemblyFormat = "(`<` $space^ `>`)?";
}

// These give untyped accessors, since lowerings change the types in place.
def Kern_AnyPointer
    : Type<CPred<"::llvm::isa<::moe::kern::PointerType>($_self)">, "pointer">;
class Kern_PointerInto<string space>
    : Type<CPred<"$_self == ::moe::kern::PointerType::get($_self.getContext(), "
                 "::moe::kern::Space::" # space # ")">,
           !tolower(space) # " pointer">,
      BuildableType<"$_builder.getType<::moe::kern::PointerType>("
                    "::moe::kern::Space::" # space # ")">;
def Kern_GenericPointer : Kern_PointerInto<"Generic">;
def Kern_SharedPointer : Kern_PointerInto<"Shared">;
def Kern_ClusterPointer : Kern_PointerInto<"Cluster">;

def Kern_Data : AnyTypeOf<[AnySignlessInteger, AnyFloat,
                           FixedVectorOfRankAndType<[1], [AnySignlessInteger, AnyFloat]>],
                          "number or vector">;

class Kern_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kern_Dialect, mnemonic, traits>;

#endif // MOE_DIALECT_KERN_KERNBASE_TD
