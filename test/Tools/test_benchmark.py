"""The benchmark's summary, and its survival of a side that crashes."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from moec_testing.testcase import ToolTest

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.insert(0, str(BENCH.parent))

from bench.kernels.accuracy import choose_tokens  # noqa: E402
from bench.kernels.machine import Setup  # noqa: E402
from bench.kernels.native import BenchError  # noqa: E402
from bench.kernels.workers import Worker  # noqa: E402
from bench.peers.catalog import import_vendored  # noqa: E402


def cell(tokens, moec, ggml, preset="table", routing="uniform", failure=""):
    sides = {"moec": {"us": moec}, "ggml": {"us": ggml, "failure": failure}}
    place = {"preset": preset, "shape": "tiny", "tokens": tokens, "routing": routing}
    return {**place, "weights": "q4_k", "floor_us": 5, "sides": sides}


def fp8_cell(**peers):
    sides = {name: {"us": us, "error": error} for name, (us, error) in peers.items()}
    sides["moec"] = {"us": 10, "error": 4e-3}
    return {**cell(1, 0, 0), "weights": "e4m3_g128", "sides": sides}


class Summary(ToolTest):
    def summarize(self, *runs):
        paths = [self.folder / f"{i}.json" for i in range(len(runs))]
        for path, cells in zip(paths, runs, strict=True):
            path.write_text(json.dumps({"cells": cells, "parts": []}))
        plot = ["--plot", self.folder / "plot.svg"]
        command = [sys.executable, BENCH / "summarize.py", *paths, *plot]
        return subprocess.check_output(command, text=True)

    def test_compares_means_and_worst_cells_with_their_targets(self):
        text = self.summarize([cell(1, 10, 80), cell(1, 10, 5, routing="skewed")])
        self.assertIn("geometric mean | 2.00x of 1.5x | - | - |", text)
        self.assertIn("worst cell | **0.50x of 1.15x** |", text)
        self.assertIn("| tiny q4_k | ggml | 1 skewed: 0.50x |", text)
        plot = ElementTree.parse(self.folder / "plot.svg")
        self.assertEqual(len(plot.findall(".//{*}circle")), 2)

    def test_a_later_run_replaces_a_cell(self):
        text = self.summarize([cell(1, 10, 5)], [cell(1, 10, 30)])
        self.assertIn("worst cell | 3.00x of 1.15x |", text)

    def test_a_wrong_peer_does_not_count(self):
        text = self.summarize([cell(4, 10, 30), cell(16, 10, 900, failure="WRONG")])
        self.assertIn("**3.00x of 2x, 1 of 2 cells absent**", text)

    def test_tells_baselines_from_all_peers_and_from_accurate_ones(self):
        peers = {"vllm": (20, 4e-2), "mega_moe": (5, 5e-2), "marlin": (30, 6e-3)}
        text = self.summarize([fp8_cell(**peers)])
        self.assertIn("vllm and torch: geometric mean | 2.00x of 1.1x |", text)
        self.assertIn("all peers: geometric mean | **0.50x of 1.1x** |", text)
        self.assertIn("error bound: geometric mean | 3.00x of 1.1x |", text)
        self.assertIn("tiny | 0.50x | - | - | 1 of 1 | **5.0e-02** |", text)
        self.assertIn("tiny | 3.00x | - | - | 0 of 1 | 6.0e-03 |", text)
        self.assertIn("| tiny e4m3_g128 | mega_moe | 1 uniform: 0.50x |", text)

    def test_a_faster_mxfp4_peer_leaves_the_ratio_to_ggml_alone(self):
        gguf = {**cell(1, 10, 30), "weights": "mxfp4"}
        other = {**fp8_cell(marlin=(5, 6e-3)), "weights": "mxfp4_a16"}
        text = self.summarize([gguf, other])
        self.assertIn("over ggml: geometric mean | 3.00x of 1.5x |", text)
        self.assertIn("in bf16, over all peers: geometric mean | 0.50x |", text)

    def test_says_which_cells_had_which_peers(self):
        both = fp8_cell(vllm=(20, 4e-2), marlin=(15, 6e-3))
        alone = {**fp8_cell(vllm=(80, 4e-2)), "routing": "skewed"}
        text = self.summarize([both, alone])
        self.assertIn("FP8, over vllm and torch: geometric mean | 4.00x", text)
        self.assertIn("1 of 2 cells, over all peers: geometric mean | 1.50x", text)
        self.assertIn("| vllm | 1; skewed, uniform; tiny | 4.00x |", text)
        self.assertIn("| marlin | 1; uniform; tiny | 1.50x |", text)

    def test_a_missing_peer_costs_only_its_column(self):
        found = fp8_cell(vllm=(20, 4e-2))
        found["sides"]["deep_gemm"] = {"failure": "no nvcc"}
        text = self.summarize([found])
        self.assertIn("all peers: geometric mean | 2.00x of 1.1x |", text)
        self.assertRegex(text, "deep_gemm in 1 cells.*: no nvcc")

    def test_finds_cliffs(self):
        times = {8: 10, 16: 19, 17: 40, 32: 20}
        text = self.summarize([cell(t, us, 99, "sweep") for t, us in times.items()])
        self.assertNotIn("at 8 tokens", text)
        self.assertIn("19.0 us at 16 tokens, 40.0 us at 17", text)
        self.assertIn("40.0 us at 17 tokens, 20.0 us at 32", text)


class Peers(ToolTest):
    def test_takes_a_bundled_package_and_nothing_else_of_vllm(self):
        package = self.folder / "vllm"
        (package / "model_executor").mkdir(parents=True)
        (package / "__init__.py").write_text("raise SystemExit")
        bundled = package / "third_party" / "bundled"
        bundled.mkdir(parents=True)
        (bundled / "__init__.py").write_text("from .part import value")
        (bundled / "part.py").write_text("value = 7")
        self.assertEqual(import_vendored(self.folder, "bundled").value, 7)
        with self.assertRaisesRegex(BenchError, "has no third_party/deep_gemm"):
            import_vendored(package, "deep_gemm")

    def test_a_wrong_row_of_any_side_is_among_those_checked(self):
        results = [np.ones((100, 8), np.float32) for _ in range(3)]
        results[1][17, 0], results[2][33, 5] = np.nan, 2
        self.assertLessEqual({17, 33}, set(choose_tokens(results)))


def unruly_job(steps):
    actions = {"exits": lambda: os._exit(1), "raises": lambda: 1 / 0, "works": int}
    with steps.turn():
        return [str(steps.attempt(name, action)) for name, action in actions.items()]


class Workers(ToolTest):
    def test_a_crash_costs_one_step(self):
        worker = Worker(Setup(*[self.folder] * 3, None, None, "cpu"), 0)
        self.addCleanup(worker.close)
        exits, raises, works = worker.run(unruly_job, uses_torch=False)
        self.assertIn("aborted", exits)
        self.assertIn("ZeroDivisionError", raises)
        self.assertEqual(works, "0")
