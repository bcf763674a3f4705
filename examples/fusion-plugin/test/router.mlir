// With the pattern, the whole router is one op. Without it, the tanh stays.
// RUN: moe-opt %s --load-pass-plugin=%plugin --fuse-sigmoid --moe-fuse \
// RUN:   | FileCheck %s --implicit-check-not=moe.tanh
// RUN: moe-opt %s --moe-fuse | FileCheck %s --check-prefix=STOCK
// CHECK: moe.route sigmoid top 2 %arg0
// STOCK: moe.tanh

// It compiles to one launch...
// RUN: moe-compile %s --target cpu --max-tokens 16 -o %t.moe \
// RUN:   --load-pass-plugin=%plugin --before-fusion=fuse-sigmoid
// RUN: moe-inspect %t.moe --json \
// RUN:   | FileCheck %s --check-prefix=PLAN --implicit-check-not='"kernel"'
// PLAN: "kernel": "moe_route

// ...which gives what the graph as written gives.
// RUN: %python -c "import numpy as np, sys; \
// RUN:   np.save(sys.argv[1], np.random.default_rng(0).normal(size=(16, 8)))" %t.x.npy
// RUN: moe-run %t.moe --input %t.x.npy --output %t.y.npy
// RUN: moe-ref %s --input %t.x.npy --output %t.expected.npy
// RUN: %python -c "import numpy as np, sys; \
// RUN:   np.testing.assert_allclose(*map(np.load, sys.argv[1:]), rtol=1e-5)" \
// RUN:   %t.y.npy %t.expected.npy

!scores = tensor<?x8xf32>
!order = tensor<?x8xi32>
!ids = tensor<?x2xi32>
!table = tensor<?x8x1xf32>
!chosen = tensor<?x2x1xf32>

func.func @router(%logits: !scores) -> !chosen {
  %half = moe.scale %logits by 0.5 : !scores
  %tanh = moe.tanh %half : !scores
  %scores = moe.scale %tanh by 0.5 plus 0.5 : !scores
  %order = moe.argsort desc %scores : !scores -> !order
  %ids = moe.view %order offset 0 strides [32, 4] : !order -> !ids
  %table = moe.reshape %scores : !scores -> !table
  %weights = moe.get_rows %table, %ids : (!table, !ids) -> !chosen
  return %weights : !chosen
}
