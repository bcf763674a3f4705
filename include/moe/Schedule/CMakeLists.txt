moe_tablegen(MoeSchedulePassesGen Passes.td
  "Passes.h.inc -gen-pass-decls -name Schedule")
