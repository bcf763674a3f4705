moe_tablegen(MoeTransformsIncGen Passes.td
  "Passes.h.inc -gen-pass-decls -name MoeTransforms")
