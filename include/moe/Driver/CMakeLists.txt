moe_tablegen(MoeDriverPassesGen Passes.td
  "Passes.h.inc -gen-pass-decls -name Driver")
