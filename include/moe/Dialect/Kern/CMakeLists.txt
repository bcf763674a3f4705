moe_tablegen(MoeKernIncGen KernOps.td
  "KernDialect.h.inc -gen-dialect-decls -dialect=kern"
  "KernDialect.cpp.inc -gen-dialect-defs -dialect=kern"
  "KernEnums.h.inc -gen-enum-decls"
  "KernEnums.cpp.inc -gen-enum-defs"
  "KernTypes.h.inc -gen-typedef-decls -typedefs-dialect=kern"
  "KernTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=kern"
  "KernOps.h.inc -gen-op-decls"
  "KernOps.cpp.inc -gen-op-defs")
