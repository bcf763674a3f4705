"""The benchmark's summary, and its survival of a side that crashes."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from moec_testing.testcase import ToolTest

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.insert(0, str(BENCH))

from machine import Setup  # noqa: E402
from workers import Worker  # noqa: E402


def cell(tokens, moec, ggml, preset="table", routing="uniform", failure=""):
    sides = {"moec": {"us": moec}, "ggml": {"us": ggml, "failure": failure}}
    place = {"preset": preset, "shape": "tiny", "tokens": tokens, "routing": routing}
    return {**place, "weights": "q4_k", "floor_us": 5, "sides": sides}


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
        self.assertIn("| tiny q4_k | 1 skewed: 0.50x |", text)
        plot = ElementTree.parse(self.folder / "plot.svg")
        self.assertEqual(len(plot.findall(".//{*}circle")), 2)

    def test_a_later_run_replaces_a_cell(self):
        text = self.summarize([cell(1, 10, 5)], [cell(1, 10, 30)])
        self.assertIn("worst cell | 3.00x of 1.15x |", text)

    def test_a_wrong_peer_does_not_count(self):
        text = self.summarize([cell(4, 10, 30), cell(16, 10, 900, failure="WRONG")])
        self.assertIn("**3.00x of 2x, 1 of 2 cells absent**", text)

    def test_finds_cliffs(self):
        times = {8: 10, 16: 19, 17: 40, 32: 20}
        text = self.summarize([cell(t, us, 99, "sweep") for t, us in times.items()])
        self.assertNotIn("at 8 tokens", text)
        self.assertIn("19.0 us at 16 tokens, 40.0 us at 17", text)
        self.assertIn("40.0 us at 17 tokens, 20.0 us at 32", text)


def unruly_job(steps):
    actions = {"exits": lambda: os._exit(1), "raises": lambda: 1 / 0, "works": int}
    with steps.turn():
        return [str(steps.attempt(name, action)) for name, action in actions.items()]


class Workers(ToolTest):
    def test_a_crash_costs_one_step(self):
        worker = Worker(Setup(*[self.folder] * 3, None, None, on_gpu=False), 0)
        self.addCleanup(worker.close)
        exits, raises, works = worker.run(unruly_job, uses_torch=False)
        self.assertIn("aborted", exits)
        self.assertIn("ZeroDivisionError", raises)
        self.assertEqual(works, "0")
