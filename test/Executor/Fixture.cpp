#include "Fixture.h"

#include <algorithm>
#include <array>

namespace moe::executor {

constexpr uint64_t loopLimit = 100000;

static std::string wrap(const std::string &body, bool isAmd,
                        const std::string &attributes) {
  std::ostringstream ir;
  ir << "@shared = external addrspace(3) global [0 x i8]\n"
     << "@table = private constant [2 x i32] [i32 7, i32 8]\n"
     << "define " << (isAmd ? "amdgpu_kernel" : "ptx_kernel")
     << " void @test(ptr %in, ptr %out) " << attributes << " {\n"
     << "%t = call i32 @llvm."
     << (isAmd ? "amdgcn.workitem.id.x" : "nvvm.read.ptx.sreg.tid.x") << "()\n"
     << "%b = call i32 @llvm."
     << (isAmd ? "amdgcn.workgroup.id.x" : "nvvm.read.ptx.sreg.ctaid.x")
     << "()\n"
     << "%own = getelementptr i32, ptr %out, i32 %t\n"
     << "%cell = getelementptr i32, ptr addrspace(3) @shared, i32 %t\n"
     << body << "\n";
  if (body.find("%result =") != std::string::npos)
    ir << "store i32 %result, ptr %own\n";
  ir << "ret void\n}\n";
  return ir.str();
}

std::string KernelTest::run(const std::string &body) {
  const Gpu &card = *findGpu(gpu);
  auto module = Module::parse(wrap(body, card.isAmd(), attributes));
  if (!module)
    return "bad IR: " + module.error().message;
  Kernel &kernel = *(*module)->findKernel("test");

  GlobalMemory &memory = GlobalMemory::get();
  auto *in = static_cast<uint32_t *>(memory.allocate(4 * input.size()));
  auto *out = static_cast<uint32_t *>(memory.allocate(4 * threads));
  std::ranges::copy(input, in);
  std::array<void *, 2> parameters{&in, &out};
  Result<Launch> launch =
      kernel.prepare(blocks, threads, sharedBytes, parameters.data());
  Machine machine(card, seed, loopLimit);
  Status ran = launch ? kernel.run(machine, *launch) : launch.error();
  output.assign(out, out + threads);
  memory.release(in);
  memory.release(out);
  return ran ? "" : ran.error().message;
}

std::string KernelTest::barrier() const {
  if (!findGpu(gpu)->isAmd())
    return "\ncall void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";
  return R"(
    fence syncscope("workgroup") release
    call void @llvm.amdgcn.s.barrier()
    fence syncscope("workgroup") acquire
  )";
}

} // namespace moe::executor
