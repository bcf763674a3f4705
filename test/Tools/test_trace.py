"""moe-bench --trace and --expert-cache, as on a machine with no GPU."""

import json

import numpy as np

from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

MODEL = MoeModel(hidden=32, width=32, experts=10, used=2)
EXPERT_BYTES = 3 * 32 * 34


class Traces(ToolTest):
    def compile(self, *flags):
        self.model = MODEL.write(self.new_path(".gguf"))
        path = self.new_path(".moe")
        self.tool("moe-compile", self.model, "--max-tokens=2", *flags, "-o", path)
        return path

    def replay(self, trace, size, target="cpu"):
        artifact = self.compile("--offload", f"--target={target}")
        flags = [f"--trace={self.save(trace)}", f"--expert-cache={size}"]
        return json.loads(
            self.tool("moe-bench", artifact, *flags, "--device=cpu", "--json")
        )

    @each(["cpu", "sm_86"])
    def test_a_whole_cache_misses_each_expert_once(self, target):
        trace = self.rng.integers(0, MODEL.experts, (30, 4, 1), np.uint8)
        report = self.replay(trace, "100%", target)
        misses = sum(len(np.unique(trace[:, layer])) for layer in range(4))
        self.assertEqual(report["kept_experts"], 40)
        self.assertEqual(report["hit_rate"], (120 - misses) / 120)
        self.assertEqual(report["bytes_moved"], misses * EXPERT_BYTES)
        self.assertIsNone(report["microseconds"])

    @each(
        {"0": 0, "25%": 5, "12.5%": 2, f"{4 * EXPERT_BYTES - 1}": 3, "1G": 20}.items()
    )
    def test_size(self, case):
        size, kept = case
        report = self.replay(np.zeros((3, 2, 1), int), size)
        self.assertEqual(report["kept_experts"], kept)
        self.assertEqual(report["hits"], 4 if kept else 0)

    def test_duplicates_and_empty_slots_are_not_uses(self):
        report = self.replay([[[3, 3, -1]], [[-1, -1, -1]], [[3, 4, 4]]], "100%")
        self.assertEqual((report["uses"], report["hits"]), (3, 1))

    def test_a_steady_expert_outlasts_a_sweep(self):
        """Evicting the least recently used would never hit."""
        trace = np.zeros((90, 4, 2), int)
        trace[:, :, 1] = np.arange(90)[:, None] % 9 + 1
        self.assertGreater(self.replay(trace, "15%")["hit_rate"], 0.45)

    @each(
        {
            "rank": (np.zeros((3, 2), int), r"\[3, 2\], but a trace is \[tokens"),
            "empty": (np.zeros((0, 2, 2), int), "at least one of each"),
            "floats": (np.zeros((1, 1, 1)), "integer"),
            "too high": ([[[0]], [[10]]], "token 1 has expert 10 in layer 0"),
            "negative": ([[[-2]]], "has expert -2"),
        }
    )
    def test_bad_trace(self, case):
        trace, message = case
        artifact = self.compile("--offload", "--target=cpu")
        self.assert_refuses(message, "moe-bench", artifact, "--trace", self.save(trace))

    @each(["101%", "-1%", "nan%", "%", "5 %", "much"])
    def test_bad_size(self, size):
        for tool in ("moe-bench", "moe-run"):
            self.assert_refuses("--expert-cache: ", tool, "a", f"--expert-cache={size}")

    def test_an_artifact_with_resident_experts_has_no_cache(self):
        artifact = self.compile("--target=cpu")
        trace = self.save([[[0]]])
        for flag in (f"--trace={trace}", "--expert-cache=1M"):
            self.assert_refuses("compile with --offload", "moe-bench", artifact, flag)

    def test_a_trace_has_its_own_tokens(self):
        self.assert_refuses("leave out", "moe-bench", "a", "--trace=t", "--tokens=1")
