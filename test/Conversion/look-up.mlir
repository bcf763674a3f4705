// RUN: moe-opt %s --kern-to-cpu=target=cpu-avx512 | FileCheck %s --check-prefix=AVX512
// RUN: not moe-opt %s --kern-to-cpu=target=cpu-neon 2>&1 | FileCheck %s --check-prefix=NEON

// 128 entries are two permutations and a choice, and need no memory.
// AVX512-LABEL: @small
// AVX512-COUNT-2: vpermi2var.hi.512
// AVX512: llvm.select
// AVX512-NOT: llvm.mlir.addressof
// NEON: 'kern.look_up' op does not exist in this form on cpu-neon
func.func @small(%positions: vector<32xi16>) -> vector<32xi16> {
  %entries = kern.look_up %positions : vector<32xi16> in dense<7> : tensor<128xi16>
  return %entries : vector<32xi16>
}

// AVX512-LABEL: @large
// AVX512-COUNT-4: avx2.gather.d.d.256
func.func @large(%positions: vector<32xi16>) -> vector<32xi16> {
  %entries = kern.look_up %positions : vector<32xi16> in dense<7> : tensor<512xi16>
  return %entries : vector<32xi16>
}
