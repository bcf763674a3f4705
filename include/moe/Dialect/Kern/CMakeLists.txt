moe_tablegen(MoeKernIncGen KernOps.td
  "KernOps.h.inc -gen-op-decls"
  "KernOps.cpp.inc -gen-op-defs"
  "KernDialect.h.inc -gen-dialect-decls -dialect=kern"
  "KernDialect.cpp.inc -gen-dialect-defs -dialect=kern")
