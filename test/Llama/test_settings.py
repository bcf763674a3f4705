"""Each setting of llama.cpp that touches devices, memory or batches."""

from llama_case import ON_CUDA, LlamaTest, splittable, tiny_q4_k

from moec_testing.testcase import each

TAKEN = "took layers 0-1"
OFFLOADED = "CUDA0: keeps"
TWO_DEVICES = "devices=CUDA0,CUDA1"

# By llama-server's flags: the driver's settings, and what the log then says.
ANYWHERE = {
    "--load-mode none": ("load-mode=none", TAKEN),
    "--load-mode dio": ("load-mode=dio", TAKEN),
    "--load-mode mmap+mlock": ("load-mode=mmap+mlock", "moec: "),
    "--check-tensors": ("load-mode=none check-tensors", TAKEN),
    "--no-host": ("no-host", TAKEN),
    "--numa -t 2": ("numa threads=2", TAKEN),
    "-ub 1": ("batch=1", "moec: "),
    "-ub 2": ("batch=2", TAKEN),
    "-np 3": ("sequences=3", TAKEN),
    "-np 3 -kvu": ("sequences=3 kv-unified", TAKEN),
    "-fa off": ("flash=0", TAKEN),
    "-ctk q8_0": ("flash=0 q8-keys", TAKEN),
    "--embeddings": ("embeddings", TAKEN),
    "-ot": ("on-cpu=ffn_gate_inp", "took layer"),
}
BESIDE_A_GPU = {
    "-dev none": ("devices=", f"CPU: {TAKEN}"),
    "-ngl 0": ("gpu-layers=0", "to ggml: the experts are copied in for each batch"),
    "-ngl 2": ("gpu-layers=2", "CUDA0: took layer 1"),
    "-sm layer": (TWO_DEVICES, "CUDA0: took layer"),
    "-sm none -mg 1": (f"{TWO_DEVICES} split=none main-gpu=1", f"CUDA1: {TAKEN}"),
    "-sm tensor": (f"{TWO_DEVICES} split=tensor flash=1", "to ggml"),
    "-sm tensor -dev CUDA0": ("split=tensor flash=1", "moec: "),
    "-nkvo": ("no-kv-offload", "CUDA0: took layer"),
    "-cmoe": ("on-cpu=_exps", OFFLOADED),
    "-cmoe --no-host": ("on-cpu=_exps no-host", "CPU: took layer 0"),
    "-cmoe --load-mode none": ("on-cpu=_exps load-mode=none", OFFLOADED),
    "-cmoe --no-op-offload": ("on-cpu=_exps no-op-offload", f"CPU: {TAKEN}"),
    "-ot down": ("on-cpu=down_exps no-op-offload", "only a part of the block"),
    "--moe-cache-mib": ("on-cpu=_exps moe-cache=1400", OFFLOADED),
    "--moe-cache-cpu-share": ("on-cpu=_exps moe-cache=1400+0.5", OFFLOADED),
    "--moe-cache-cpu-share --no-op-offload": (
        "on-cpu=_exps moe-cache=1400+0.5 no-op-offload",
        "CPU: took layer",
    ),
}


class Settings(LlamaTest):
    def check(self, options, message):
        steps = ["prompt=40", "generate=24"]
        if "CUDA1" in options:
            self.environment["GGML_CUDA_DEVICES"] = "2"
        model = splittable() if "split=tensor" in options else tiny_q4_k()
        run = self.compare(model, steps, options.split())
        self.assertIn(message, run.log)

    @each(ANYWHERE)
    def test_anywhere(self, case):
        self.check(*case)

    @each(BESIDE_A_GPU)
    def test_beside_a_gpu(self, case):
        if not ON_CUDA:
            self.skipTest("this setting needs a CUDA GPU")
        self.check(*case)
