// Matrices that a warp holds together, in an order that only the driver knows.

#ifndef MOE_DIALECT_KERN_COOPERATIVEOPS_TD
#define MOE_DIALECT_KERN_COOPERATIVEOPS_TD

include "moe/Dialect/Kern/KernBase.td"

def Kern_MatrixUse : I32Enum<"MatrixUse", "a matrix's part in a product", [
    I32EnumCase<"Left", 0, "left">,
    I32EnumCase<"Right", 1, "right">,
    I32EnumCase<"Sums", 2, "sums">]> {
  let cppNamespace = "::moe::kern";
}

def Kern_MatrixType : TypeDef<Kern_Dialect, "Matrix"> {
  let mnemonic = "matrix";
  let summary = "a cooperative matrix, in the target's shape";
  let description = [{
    `!kern.matrix<left>` and `!kern.matrix<right>` hold f16, and
    `!kern.matrix<sums>` holds f32. In memory the depth of the first two is
    contiguous, and the rows of sums are.
  }];
  let parameters = (ins "MatrixUse":$use);
  let assemblyFormat = "`<` $use `>`";
}

class Kern_MatrixFor<string use>
    : Type<CPred<"$_self == ::moe::kern::MatrixType::get($_self.getContext(), "
                 "::moe::kern::MatrixUse::" # use # ")">,
           !tolower(use) # " matrix">,
      BuildableType<"$_builder.getType<::moe::kern::MatrixType>("
                    "::moe::kern::MatrixUse::" # use # ")">;
def Kern_LeftMatrix : Kern_MatrixFor<"Left">;
def Kern_RightMatrix : Kern_MatrixFor<"Right">;
def Kern_SumsMatrix : Kern_MatrixFor<"Sums">;

def Kern_Pitch : ConfinedAttr<I32Attr, [IntPositive,
    AttrConstraint<CPred<"::llvm::cast<::mlir::IntegerAttr>($_self).getInt() % 16 == 0">,
                   "and a multiple of 16">]>;

def Kern_NeedsCooperation : NativeOpTrait<"NeedsCooperation"> {
  let cppNamespace = "::moe::kern";
}

class Kern_CooperativeOp<string mnemonic, list<Trait> traits = []>
    : Kern_Op<mnemonic, traits # [Kern_NeedsCooperation]>;

def Kern_MatrixZeroOp : Kern_CooperativeOp<"matrix_zero", [Pure]> {
  let summary = "Sums of zero";
  let results = (outs Kern_SumsMatrix:$result);
  let assemblyFormat = "attr-dict";
}

def Kern_MatrixLoadOp : Kern_CooperativeOp<"matrix_load"> {
  let summary = "Reads an operand from shared memory that is aligned to 16 bytes";
  let description = [{
    `pitch` is the bytes from one row of `left`, or column of `right`, to the next.

    ```mlir
    %weights = kern.matrix_load %rows pitch 80 : !kern.matrix<left>
    ```
  }];
  let arguments = (ins Arg<Kern_SharedPointer, "", [MemRead]>:$address, Kern_Pitch:$pitch);
  let results = (outs AnyTypeOf<[Kern_LeftMatrix, Kern_RightMatrix]>:$result);
  let assemblyFormat = "$address `pitch` $pitch attr-dict `:` type($result)";
}

def Kern_MatrixStoreOp : Kern_CooperativeOp<"matrix_store"> {
  let summary = "Writes sums to shared memory that is aligned to 16 bytes";
  let arguments = (ins Kern_SumsMatrix:$sums, Kern_SharedPointer:$address, Kern_Pitch:$pitch);
  let assemblyFormat = "$sums `to` $address `pitch` $pitch attr-dict";
}

def Kern_MatrixMultiplyOp : Kern_CooperativeOp<"matrix_multiply"> {
  let summary = "`left` times `right` plus `sums`";
  let description = [{
    ```mlir
    %next = kern.matrix_multiply %weights x %tokens + %sums
    ```
  }];
  let arguments = (ins Kern_LeftMatrix:$left, Kern_RightMatrix:$right, Kern_SumsMatrix:$sums);
  let results = (outs Kern_SumsMatrix:$result);
  let assemblyFormat = "$left `x` $right `+` $sums attr-dict";
}

#endif // MOE_DIALECT_KERN_COOPERATIVEOPS_TD
