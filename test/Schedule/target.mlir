// RUN: moe-opt %s --moe-set-target=target=sm_86 -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: moe-opt %t.mlir --moe-set-target | FileCheck %s
// CHECK: module attributes {moe.target = #moe.target<sm_86>}

// RUN: not moe-opt %s --moe-set-target=target=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: sed s/sm_86/sm_1/ %t.mlir | not moe-opt 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: unknown target 'sm_1'; choose one of: cpu,

// RUN: not moe-opt %s --moe-assign-layouts 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: error: {{.*}}run --moe-set-target

// Even a close relative's passes refuse the module.
// RUN: not moe-opt %t.mlir --moe-set-target=target=sm_89 2>&1 | FileCheck %s --check-prefix=OTHER
// RUN: not moe-opt %t.mlir --moe-to-plan=target=sm_89 2>&1 | FileCheck %s --check-prefix=OTHER
// RUN: not moe-opt %t.mlir --kern-to-nvvm=target=sm_89 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: error: the module is for sm_86{{.*}}sm_89

// RUN: not moe-opt %t.mlir --kern-to-rocdl 2>&1 | FileCheck %s --check-prefix=FAMILY -DFIRST=gfx906
// RUN: not moe-opt %t.mlir --kern-to-cpu 2>&1 | FileCheck %s --check-prefix=FAMILY -DFIRST=cpu
// FAMILY: error: the module is for sm_86, but this pass lowers only for [[FIRST]],

func.func @layer(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %0 = moe.abs %x : tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}
