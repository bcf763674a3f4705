"""Experts in host memory. A GPU alone gives the bits of resident ones."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from moec_testing import settings
from moec_testing.checkpoint_formats import Fp8, Int4
from moec_testing.checkpoints import Checkpoint
from moec_testing.execution import FEW_KERNELS, ExecutionTest
from moec_testing.families import FAMILIES
from moec_testing.formats import FORMATS
from moec_testing.models import MoeModel
from moec_testing.testcase import each

PARTS = ("ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")
SMALL = MoeModel(hidden=128, width=64, experts=6, used=3)
NAMES = list(FORMATS) * 2
TRIPLES = {
    ", ".join(NAMES[i : i + 3]): NAMES[i : i + 3] for i in range(0, len(FORMATS), 3)
}


class Offload(ExecutionTest):
    def need_gpu(self):
        if settings.target() == "cpu":
            self.skipTest("only a GPU has a cache of experts")
        if settings.compile_only():
            self.skipTest("this test is about running")

    def need_executor(self):
        if not settings.uses_executor() or settings.is_vulkan():
            self.skipTest("only the executor fails on request")

    def compile_both(self, model, tokens, *flags, **options):
        resident = self.compile(model, tokens, *FEW_KERNELS, *flags, **options)
        flags = (*FEW_KERNELS, *flags, "--offload")
        return resident, self.compile(resident.source, tokens, *flags, **options)

    def compare_once(self, resident, offloaded, inputs):
        actual = replace(offloaded, run_flags=["--gpu-only"]).check(inputs)["y"]
        if settings.target() != "cpu":
            self.assert_same_bits(actual, resident.run(inputs)["y"])

    def compare_runs(
        self,
        model,
        caches,
        token_counts,
        *flags,
        shares=False,
        row_bound=3e-2,
        **options,
    ):
        """Gives each cache's counts."""
        self.need_gpu()
        pair = self.compile_both(model, max(token_counts), *flags, **options)
        arguments = {
            "resident": str(pair[0].path),
            "offloaded": str(pair[1].path),
            "model": str(pair[0].weights),
            "experts": model.experts,
            "caches": caches,
            "token_counts": token_counts,
            "gpu_only": not shares,
            "row_bound": row_bound,
        }
        if shares:
            self.environment["MOE_EXECUTOR_SLOW_LINK"] = "1"
        script = Path(__file__).with_name("offload_runs.py")
        done = self._launch([sys.executable, script, json.dumps(arguments)])
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def test_caches_of_every_size_at_once(self):
        """Two kinds of layer take turns, and batches sweep the cache."""
        model = replace(SMALL, layers=3, formats={"blk.1.ffn_down": "f16"})
        caches = [0, "12%", "40%", "100%"]
        none, tiny, some, whole = self.compare_runs(
            model, caches, [1, 1, 2, 9, 1, 1], external=True
        )
        kept = [cache["kept_experts"] for cache in (none, tiny, some, whole)]
        self.assertEqual(kept, [0, 2, 7, 18])
        self.assertEqual(none["hits"], 0)
        self.assertEqual(whole["uses"] - whole["hits"], 18)
        self.assertTrue(tiny["hits"] < some["hits"] < whole["hits"])
        # The smaller caches still need room for one layer's experts.
        self.assertEqual(3 * none["bytes"], whole["bytes"])

    @each(["qwen35moe", "gpt-oss", "nemotron_h_moe"])
    def test_family(self, name):
        model = replace(FAMILIES[name], layers=2)
        self.compare_runs(model, ["60%"], [1, 2, 7, 1])

    def need_sharing(self):
        if not settings.target().startswith("sm_"):
            self.skipTest("only an NVIDIA GPU leaves misses to the CPU")

    def test_the_cpu_computes_some_misses(self):
        self.need_sharing()
        # A real link takes no time for tiny experts.
        size = {} if settings.uses_executor() else {"hidden": 2048, "width": 1024}
        model = replace(SMALL, layers=2, formats={"blk.1.ffn_down": "f16"}, **size)
        # The first batch is split before any time is measured, and is long enough
        # that the link gets a part.
        none, some, whole = self.compare_runs(
            model, [0, "40%", "100%"], [96, 1, 2, 9, 1], shares=True, external=True
        )
        self.assertGreater(none["computed_on_cpu"], 0)
        self.assertGreater(some["computed_on_cpu"], 0)
        self.assertEqual(none["hits"], 0)
        self.assertGreater(whole["hits"], 0)

    @each(["qwen35moe", "gpt-oss", "llama4", "nemotron_h_moe", "gemma4"])
    def test_family_with_the_cpu(self, name):
        self.need_sharing()
        (cache,) = self.compare_runs(FAMILIES[name], [0], [1, 2, 7], shares=True)
        if settings.uses_executor():
            self.assertGreater(cache["computed_on_cpu"], 0)

    def test_rotated_weights_with_the_cpu(self):
        self.need_sharing()
        model = replace(SMALL, weights="tq4_1s")
        (cache,) = self.compare_runs(model, [0], [1, 7], shares=True, external=True)
        if settings.uses_executor():
            self.assertGreater(cache["computed_on_cpu"], 0)

    def test_the_cpu_gets_no_more_rows_than_its_ports_hold(self):
        self.need_sharing()
        model = MoeModel(hidden=32, width=32, experts=16, used=2)
        # Rounding takes the worst of these narrow rows to 4e-2. A lost one is far off.
        options = {"shares": True, "external": True, "row_bound": 0.1}
        (cache,) = self.compare_runs(model, [0], [2100], "--experts=1:16", **options)
        # An expert has about 233 rows, and the slow link would leave most to the CPU.
        if settings.uses_executor():
            self.assertEqual(cache["computed_on_cpu"], 4)

    def test_long_batches_fetch_ahead(self):
        model = replace(SMALL, layers=2)
        none, some = self.compare_runs(model, [0, "70%"], [300, 1, 300], external=True)
        self.assertEqual(none["hits"], 0)
        self.assertGreater(some["hits"], 0)

    def test_long_batches_keep_what_the_next_needs(self):
        """Each uses all experts. Only the slots of one layer need to change hands."""
        model = MoeModel(hidden=32, width=32, experts=6, used=3, layers=4)
        (cache,) = self.compare_runs(model, ["75%"], [1, 1, 30, 30, 30], external=True)
        self.assertGreaterEqual(cache["hits"], 2 * (cache["kept_experts"] - 6))

    def test_slice_in_chunks(self):
        # The two workspaces differ, and so do their chunks.
        flags = ["--experts=1:5", "--workspace-limit=256K", "--batch-invariant"]
        (cache,) = self.compare_runs(SMALL, ["50%"], [1, 200], *flags, external=True)
        self.assertGreater(cache["uses"], 3 + 4)

    @each(TRIPLES)
    def test_three_formats(self, names):
        formats = dict(zip(PARTS, names, strict=True))
        model = MoeModel(experts=2, used=2, formats=formats)
        pair = self.compile_both(model, 1, external=True)
        self.compare_once(*pair, self.routed_inputs(model, [[1, 0]]))

    @each(
        {
            "long rows": ("mxfp4", 1504, 32),
            "odd": ("bf16", 203, 77),
            "plain rows": ("f16", 288, 96),
        }
    )
    def test_width(self, case):
        weights, hidden, width = case
        model = replace(SMALL, weights=weights, hidden=hidden, width=width)
        pair = self.compile_both(model, 5, external=True)
        self.compare_once(*pair, self.routed_inputs(model, self.random_ids(model, 5)))

    @each({"fp8": Fp8(), "awq": Int4("awq", 128, "BF16")})
    def test_checkpoint(self, stored):
        """Its experts are gathered, so they cannot be pinned where they lie."""
        model = Checkpoint(stored)
        pair = self.compile_both(model.write(self.folder / "model"), 2)
        self.compare_once(*pair, {"x": self.normal(2, model.hidden)})

    @each(["read-only", "registered", "allocated"])
    def test_driver_that_refuses_to_pin(self, kind):
        """The last shows that a model's file is pinned without a copy."""
        self.need_executor()
        pair = self.compile_both(SMALL, 1)
        self.environment["MOE_EXECUTOR_REFUSES"] = kind
        self.compare_once(*pair, {"x": self.normal(1, SMALL.hidden)})

    def test_too_little_memory(self):
        self.need_executor()
        compiled = self.compile(SMALL, 2, "--offload")
        slot = compiled.inspect()["slot_bytes"]

        def refuses(message, tokens, cache, **environment):
            x = self.save(self.normal(tokens, SMALL.hidden))
            flags = [f"--weights={compiled.weights}", f"--input={x}", "--output=y.npy"]
            flags.append(f"--expert-cache={cache}")
            self.assert_refuses(
                message, "moe-run", compiled.path, *flags, environment=environment
            )

        room = {"MOE_EXECUTOR_MEMORY": str(4 * slot)}
        refuses("does not fit.*out of memory.*smaller cache", 1, 5 * slot, **room)
        refuses("does not fit.*lower the maximum token count", 2, 0, **room)
        refuses("ffn_gate_exps.weight: cannot pin", 1, 0, MOE_EXECUTOR_REFUSES="all")

    @each({"in all": (100, 100), "available": (1 << 30, 1 << 20)})
    def test_no_more_is_pinned_than_the_machine_can_spare(self, kibibytes):
        self.need_gpu()
        compiled = self.compile(SMALL, 1, "--offload")
        (self.folder / "proc").mkdir()
        (self.folder / "proc/meminfo").write_text(
            "MemTotal: {} kB\nMemAvailable: {} kB".format(*kibibytes)
        )
        library = settings.tool("").parent / "lib/libmoe-test-small-machine.so"
        if not library.exists():
            self.skipTest(f"{library} is not built")
        x = self.save(self.normal(1, SMALL.hidden))
        self.assert_refuses(
            "cannot load .*_exps.weight: .* would leave too little",
            "moe-run",
            *(compiled.path, f"--weights={compiled.weights}"),
            *(f"--input={x}", "--output=y.npy"),
            environment={"LD_PRELOAD": str(library), "MOE_TEST_ROOT": str(self.folder)},
        )

    @each({"few slots": (8, 2, "30%"), "more slots than threads": (300, 48, "30%")})
    def test_a_trace_hits_as_the_model_says(self, case):
        self.need_gpu()
        experts, used, size = case
        model = MoeModel(hidden=32, width=32, experts=experts, used=used, layers=2)
        compiled = self.compile(model, 1, "--offload", external=True)
        chances = 1 / np.arange(1, experts + 1)
        shape = (100 // used + 6, 3, used - 1)
        trace = self.save(self.rng.choice(experts, shape, p=chances / chances.sum()))
        flags = [compiled.path, f"--trace={trace}", f"--expert-cache={size}", "--json"]
        flags.append("--gpu-only")
        measured, modelled = (
            json.loads(self.tool("moe-bench", *flags, *more))
            for more in ([], ["--device=cpu"])
        )
        self.assertGreater(measured["microseconds"], 0)
        self.assertIsNone(modelled["microseconds"])
        misses = measured["uses"] - measured["hits"]
        self.assertTrue(measured["hits"] and misses > measured["kept_experts"])
        for key in ("kept_experts", "cache_bytes", "uses", "hits", "bytes_moved"):
            self.assertEqual(measured[key], modelled[key], key)
