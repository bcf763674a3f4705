// RUN: moe-opt %s --kern-to-nvvm=target=sm_75 | \
// RUN:   FileCheck %s --implicit-check-not=griddepcontrol --implicit-check-not=redux

func.func @warp(%value: i32) attributes {kern.threads = 32 : i32} {
  kern.await_predecessor
  // CHECK-COUNT-5: nvvm.shfl.sync bfly
  %most = kern.warp_max %value
  return
}
