moe_tablegen(MoePlanOpsGen PlanOps.td
  "PlanDialect.h.inc -gen-dialect-decls -dialect=plan"
  "PlanDialect.cpp.inc -gen-dialect-defs -dialect=plan"
  "PlanEnums.h.inc -gen-enum-decls"
  "PlanEnums.cpp.inc -gen-enum-defs"
  "PlanAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=plan"
  "PlanAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=plan"
  "PlanTypes.h.inc -gen-typedef-decls -typedefs-dialect=plan"
  "PlanTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=plan"
  "PlanOps.h.inc -gen-op-decls"
  "PlanOps.cpp.inc -gen-op-defs")
moe_tablegen(MoePlanPassesGen Passes.td
  "Passes.h.inc -gen-pass-decls -name Plan")
