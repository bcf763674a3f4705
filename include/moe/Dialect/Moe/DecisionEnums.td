#ifndef MOE_DIALECT_MOE_DECISIONENUMS_TD
#define MOE_DIALECT_MOE_DECISIONENUMS_TD

include "mlir/IR/EnumAttr.td"

def Moe_ColumnOrder : I32Enum<"ColumnOrder", "the order of a row's columns", [
    I32EnumCase<"Natural", 0, "natural">,
    I32EnumCase<"Permuted", 1, "permuted">]> {
  let cppNamespace = "::moe";
}

def Moe_RowTraits : I32BitEnum<"RowTraits", "how rows are stored", [
    I32BitEnumCaseNone<"None", "none">,
    I32BitEnumCaseBit<"Padded", 0, "padded">,
    I32BitEnumCaseBit<"Sorted", 1, "sorted">,
    I32BitEnumCaseBit<"Permuted", 2, "permuted">,
    I32BitEnumCaseBit<"RowScaled", 3, "row_scaled">,
    I32BitEnumCaseBit<"BlockScaled", 4, "block_scaled">]> {
  let cppNamespace = "::moe";
  let separator = ", ";
}

#endif // MOE_DIALECT_MOE_DECISIONENUMS_TD
