moe_tablegen(MoeConversionPassesGen Passes.td
  "Passes.h.inc -gen-pass-decls -name Conversion")
