moe_tablegen(MoeOpsIncGen MoeOps.td
  "MoeDialect.h.inc -gen-dialect-decls"
  "MoeDialect.cpp.inc -gen-dialect-defs"
  "MoeEnums.h.inc -gen-enum-decls"
  "MoeEnums.cpp.inc -gen-enum-defs"
  "MoeTypes.h.inc -gen-typedef-decls -typedefs-dialect=moe"
  "MoeTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=moe"
  "MoeOps.h.inc -gen-op-decls"
  "MoeOps.cpp.inc -gen-op-defs")
moe_tablegen(MoeDecisionEnumsIncGen DecisionEnums.td
  "DecisionEnums.h.inc -gen-enum-decls"
  "DecisionEnums.cpp.inc -gen-enum-defs")
moe_tablegen(MoeDecisionsIncGen Decisions.td
  "Decisions.h.inc -gen-attrdef-decls -attrdefs-dialect=moe"
  "Decisions.cpp.inc -gen-attrdef-defs -attrdefs-dialect=moe")
add_subdirectory(Transforms)
