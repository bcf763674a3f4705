moe_add_mlir_library(MoeDialect
  IR/Builders.cpp
  IR/Decisions.cpp
  IR/Dialect.cpp
  IR/Types.cpp
  IR/Verify.cpp
  IR/VerifyFused.cpp
  IR/VerifyPrimitives.cpp
  LINK MoeFormat MoeTarget)

moe_add_mlir_library(MoeTransforms
  Transforms/Decompose.cpp
  Transforms/DecomposeMatmul.cpp
  Transforms/Draw.cpp
  Transforms/DropRescale.cpp
  Transforms/EmptySlots.cpp
  Transforms/EpilogueAnalysis.cpp
  Transforms/EpilogueBuilder.cpp
  Transforms/FuseAddends.cpp
  Transforms/FuseCombine.cpp
  Transforms/FuseEpilogue.cpp
  Transforms/FuseMatmul.cpp
  Transforms/FuseRoute.cpp
  Transforms/Graph.cpp
  Transforms/LiftTokens.cpp
  Transforms/MaskEmptySlots.cpp
  Transforms/Pipeline.cpp
  Transforms/ReportUnfused.cpp
  Transforms/RouteSelection.cpp
  Transforms/SetActivations.cpp
  Transforms/Shapes.cpp
  Transforms/Simplify.cpp
  Transforms/SinkReshapes.cpp
  Transforms/SliceExperts.cpp
  Transforms/SlotMask.cpp
  Transforms/TokenForms.cpp
  LINK MoeDialect MoeSupport)
