"""There is one copy of the weights, and it goes with its model."""

import resource

from llama_case import (
    LIBRARIES,
    ON_CUDA,
    ON_GPU,
    PLUGIN,
    GpuTest,
    LlamaTest,
    splittable,
    tiny,
    tiny_q4_k,
)

from moec_testing import qwen3
from moec_testing.models import MoeModel
from moec_testing.testcase import each

MEASURE = "gpu-memory" if ON_GPU else "host-memory"
MIB = 1 << 20
PLENTY = {"proc/meminfo": "MemTotal: 99999999 kB\nMemAvailable: 99999999 kB"}
VERSION_1 = PLENTY | {
    "proc/self/cgroup": "3:cpu:/\n2:memory:/hidden/by/the/container\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 100 * MIB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": 100 * MIB,
}
VERSION_2 = PLENTY | {
    "proc/self/cgroup": "0::/a/b\n",
    "sys/fs/cgroup/a/b/memory.max": "max",
    "sys/fs/cgroup/a/memory.max": 100 * MIB,
    "sys/fs/cgroup/a/memory.current": 100 * MIB,
}
# Whether the experts fit, and the files that tell.
MACHINES = {
    "small": (False, {"proc/meminfo": "MemTotal: 9999999 kB\nMemAvailable: 300 kB"}),
    "cgroup-1-full": (False, VERSION_1),
    "cgroup-2-full": (False, VERSION_2),
    "cgroup-1-cached": (
        True,
        VERSION_1
        | {"sys/fs/cgroup/memory/memory.stat": f"total_active_file {50 * MIB}"},
    ),
    "cgroup-2-cached": (
        True,
        VERSION_2
        | {"sys/fs/cgroup/a/memory.stat": f"anon 5\ninactive_file {50 * MIB}"},
    ),
}


class Memory(LlamaTest):
    def write_large(self):
        self.need_idle_gpu()
        blocks = MoeModel(
            experts=256 if ON_GPU else 64, width=1024, layers=8 if ON_GPU else 4
        )
        self.all_layers = f"layers 0-{blocks.layers - 1}"
        model = self.write(qwen3.q4_k_m(blocks, vocabulary=64))
        return model, model.stat().st_size

    @each({"mapped": [], "read": ["load-mode=none"]})
    def test_repacked_weights_replace_the_loaded_ones(self, loading):
        model, size = self.write_large()
        turn = ["warm-up", "prompt=8", MEASURE, "close", MEASURE]
        stock = self.stock(model, ["load-mode=none", *turn, *turn])
        ours = self.plugged(model, [*loading, *turn, *turn])
        self.assertIn(f"took {self.all_layers}", ours.log)
        running, closed = ours.numbers[2:]
        self.assertLess(running - stock.numbers[2], 0.2 * size)
        self.assertLess(closed - stock.numbers[3], 0.1 * size)
        self.assertGreater(running - closed, 0.9 * size)

    def test_weights_that_are_not_repacked_are_not_copied(self):
        if ON_GPU:
            self.skipTest("only the CPU reads them as they are")
        model, size = self.write_large()
        steps = ["repack=0", "load-mode=none", "warm-up", "prompt=8", MEASURE]
        stock, ours = self.stock(model, steps), self.plugged(model, steps)
        self.assertIn(f"took {self.all_layers} as loaded", ours.log)
        self.assertLess(ours.numbers[0] - stock.numbers[0], 0.05 * size)

    @each({"cold": [], "warm": ["warm-up"]})
    def test_repacking_belongs_to_loading(self, warming):
        """It needs the file, so it cannot follow a change to that."""
        steps = ["load-mode=none", "open", *warming, "append", "prompt=8"]
        run = self.plugged(self.write(tiny("llama")), steps)
        self.assertIn("took layers 0-1", run.log)
        self.assertNotIn("changed", run.log)

    def test_a_long_batch_takes_no_more_than_in_stock(self):
        model, _ = self.write_large()
        tokens = 2048 if ON_GPU else 512
        steps = [f"batch={tokens}", "prompt=64", MEASURE, f"prefill={tokens}", MEASURE]
        stock, ours = self.stock(model, steps), self.plugged(model, steps)
        self.assertIn(f"took {self.all_layers}", ours.log)
        growth = [run.numbers[1] - run.numbers[0] for run in (stock, ours)]
        self.assertLessEqual(growth[1], growth[0] + 2 * MIB)

    @each(MACHINES)
    def test_experts_that_do_not_fit_are_not_repacked(self, case):
        if ON_GPU:
            self.skipTest("this is about the host's memory")
        fits, files = case
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(str(text))
        variables = {
            "LD_PRELOAD": f"{PLUGIN} {LIBRARIES}/libmoe-test-small-machine.so",
            "MOE_TEST_ROOT": str(self.folder),
        }
        run = self.compare(tiny("llama"), **variables)
        fate = "\n" if fits else " as loaded: the repacked experts would not fit"
        self.assertIn(f"took layers 0-1{fate}", run.log)

    def test_graphs_that_are_split_by_tensor_leave_nothing_behind(self):
        """ggml numbers new graphs there, and does not say when the old ones end."""
        if not ON_CUDA:
            self.skipTest("only ggml-cuda's virtual GPUs are split by tensor")
        steps = ["devices=CUDA0,CUDA1", "split=tensor", "flash=1"]
        steps += ["alternate=300", "host-memory", "alternate=600", "host-memory"]
        self.environment["GGML_CUDA_DEVICES"] = "2"
        model = self.write(splittable())
        stock, ours = self.stock(model, steps), self.plugged(model, steps)
        growth = [run.numbers[1] - run.numbers[0] for run in (stock, ours)]
        self.assertLess(growth[1], growth[0] + MIB)

    def test_locked_weights_are_not_doubled(self):
        if ON_GPU:
            self.skipTest("only host memory is locked")
        if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 4 << 20:
            self.skipTest("this user may not lock 4 MiB")
        run = self.compare(tiny("llama"), options=["load-mode=mlock"])
        self.assertIn("took layers 0-1 as loaded: the experts are locked", run.log)


class FullCard(GpuTest):
    def test_experts_that_do_not_grow_are_taken(self):
        self.need_idle_gpu()
        steps = ["fill-gpu=600", "prompt=3"]
        self.assertIn(
            "took layers 0-1\n", self.plugged(self.write(tiny_q4_k()), steps).log
        )

    @each(["before loading", "after repacking"])
    def test_it_holds_no_more_than_in_stock(self, when):
        """Padding makes these experts grow."""
        self.need_idle_gpu()
        model = self.write(tiny("llama"))
        size = model.stat().st_size
        early = when == "before loading"
        steps = [f"fill-gpu={size // MIB + 500}"] if early else ["open", "fill-gpu=500"]
        steps += ["prompt=40", "generate=4", "gpu-memory"]
        ours = self.assert_is_stock(model, "no memory to spare", steps)
        excess = ours.numbers[0] - self.stock(model, steps).numbers[0]
        self.assertLess(excess, 16 * MIB if ON_GPU else size / 100)
