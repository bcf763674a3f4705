"""Artifacts are compiled once, by one process, and damage heals."""

import json
from concurrent.futures import ThreadPoolExecutor

from llama_case import LlamaTest, tiny

from moec_testing import settings
from moec_testing.testcase import ToolTest


class Cache(LlamaTest):
    def setUp(self):
        super().setUp()
        self.model = self.write(tiny("llama"))
        self.cache = self.folder / "new" / "cache"

    def run_model(self, **variables):
        return self.plugged(self.model, MOE_CACHE=str(self.cache), **variables)

    def test_two_processes_compile_once_and_damage_is_repaired(self):
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(lambda _: self.run_model(), range(2)))
        self.assertEqual(sum(run.log.count("moec: compiling") for run in runs), 1)
        suffixes = sorted(path.suffix for path in self.cache.iterdir())
        self.assertEqual(suffixes, [".json", ".lock", ".moe"])

        [artifact] = self.cache.glob("*.moe")
        artifact.write_bytes(artifact.read_bytes()[:-100])
        runs.append(self.run_model())
        self.assertIn("moec: compiling", runs[-1].log)
        for run in runs:
            self.assertIn("took layers 0-1", run.log)
            self.assert_same_bits(run.logits, runs[0].logits)

    def test_compiling_ahead_of_time_for_a_machine_with_no_compiler(self):
        without = {"MOE_CACHE": str(self.cache), "MOE_COMPILER": "missing"}
        run = self.assert_is_stock(self.model, "cannot run 'missing ", **without)
        self.tool("moe-compile", *run.log.split("'")[1].split()[1:])
        run = self.plugged(self.model, **without)
        self.assertIn("took layers 0-1", run.log)
        self.assertNotIn("compiling", run.log)

        # As if another graph had the same hash.
        [graph] = self.cache.glob("*.json")
        graph.write_text(graph.read_text().replace("swiglu", "geglu"))
        self.assert_is_stock(self.model, "cannot run", **without)

    def test_a_compiler_that_fails(self):
        variables = {"MOE_CACHE": str(self.cache), "MOE_COMPILER": "false"}
        run = self.assert_is_stock(self.model, "'false .*' failed", **variables)
        self.assertEqual(run.log.count("moec: compiling"), 1)

    def test_a_cache_that_cannot_be_written(self):
        cache = str(self.model / "cache")
        self.assert_is_stock(self.model, "set MOE_CACHE", MOE_CACHE=cache)


ROWS = {"type": "f32", "extents": [8, -1, 1, 1], "strides": [4, 32, 0, 0]}
INPUT = ROWS | {"op": "none", "contiguous": True}
NODE = INPUT | {"op": "sqr", "parameters": [0] * 4, "sources": [0]}


class GraphFiles(ToolTest):
    def save_graph(self, text):
        path = self.new_path(".ggml.json")
        path.write_text(text)
        return path

    def test_a_graph_is_read(self):
        path = self.save_graph(json.dumps([INPUT, NODE]))
        x = self.normal(5, 8)
        y = self.evaluate("moe-ref", [path], {"tensor 0": x}, ["tensor 1"])
        self.assert_close(y["tensor 1"], x * x, 1e-6)

    def test_errors(self):
        texts = {
            message: json.dumps([INPUT, NODE | change])
            for message, change in {
                "does not precede": {"sources": [1]},
                "is a leaf": {"sources": []},
                "unknown type": {"type": "q9"},
                "not positive": {"extents": [0, -1, 1, 1]},
                "out of range": {"extents": [2**62, -1, 1, 1]},
                'tensor 1 has a wrong "strides"': {"strides": [4]},
                "opaque": {"op": "rope"},
            }.items()
        }
        texts |= {"computes nothing": "[]", "list": "{}", "nested": "[" * 99_999}
        flags = [f"--target={settings.target()}", "-o", "a.moe"]
        for message, text in texts.items():
            self.assert_refuses(message, "moe-compile", self.save_graph(text), *flags)
