"""A ggml program's own graph, through moe/ggml-export.h, against ggml's result."""

import json

import numpy as np

from moec_testing import settings
from moec_testing.testcase import ToolTest, each

GRAPH, WEIGHTS = "graph.ggml.json", "weights.gguf"
PORT = "in___"


class Export(ToolTest):
    def setUp(self):
        if not settings.tool("moe-example-ggml").exists():
            self.skipTest("ggml was not found: set MOE_LLAMA_ROOT")
        super().setUp()

    def compile(self, *flags):
        self.tool("moe-compile", GRAPH, "--target=cpu", *flags, "-o", "a.moe")

    def compute(self, case):
        lines = self.tool("moe-test-ggml-graphs", case).splitlines()
        return (np.float32(line.split()).reshape(3, -1) for line in lines)

    def assert_example_agrees(self, tokens):
        printed = self.tool("moe-example-ggml", "compare", "a.moe", tokens)
        self.assertLess(float(printed.split()[-1]), 2e-2)

    def test_example_for_every_token_count(self):
        self.tool("moe-example-ggml", "export", GRAPH, WEIGHTS)
        ir = self.save_ir(self.tool("moe-import", GRAPH))
        self.assertNotRegex(
            self.tool("moe-opt", ir, "--moe-fuse"), "mul_mat_id|argsort"
        )
        self.compile("--max-tokens=64")
        for tokens in (1, 5, 64):
            self.assert_example_agrees(tokens)

        inputs, weights = {"state": self.normal(9, 128)}, f"--weights={WEIGHTS}"
        actual = self.evaluate("moe-run", ["a.moe", weights], inputs, ["mixed"])
        expected = self.evaluate("moe-ref", [GRAPH, weights], inputs, ["mixed"])
        self.assert_close(actual["mixed"], expected["mixed"], 2e-2)

    @each([1, 6])
    def test_example_for_one_token_count(self, tokens):
        self.tool("moe-example-ggml", "export", GRAPH, WEIGHTS, tokens)
        self.compile("--max-tokens=1")
        self.assert_example_agrees(tokens)

    @each(["odd names", "in place", "in place beside"])
    def test_same_as_ggml(self, case):
        x, y = self.compute(case)
        arguments = [GRAPH, f"--weights={WEIGHTS}"]
        actual = self.evaluate("moe-ref", arguments, {PORT: x}, ["y"])
        self.assert_close(actual["y"], y, 1e-5)

    def test_blocks_are_found_by_their_ops(self):
        x, y = self.compute("whole model")
        self.assert_refuses("opaque", "moe-compile", GRAPH, "--target=cpu", "-o", "a")
        for layer in (0, 1):
            normal = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
            arguments = [GRAPH, "--blocks", f"--layer={layer}", f"--weights={WEIGHTS}"]
            x = x + self.evaluate("moe-ref", arguments, {"x": normal}, ["y"])["y"]
        self.assert_close(x, y, 1e-4)

    @each(
        {
            "overwritten": ("in place through a view", "overwritten_through_a_view"),
            "names": ("one name twice", "two weights are named 'w'"),
        }
    )
    def test_not_compiled(self, case):
        name, message = case
        self.compute(name)
        self.assert_refuses(message, "moe-compile", GRAPH, "--target=cpu", "-o", "a")

    @each(
        {
            "transposed": ("transposed", "slowest dimension"),
            "other ops": ("other ops", "differ in more"),
        }
    )
    def test_a_failed_export_leaves_the_old_file(self, case):
        name, message = case
        (self.folder / GRAPH).write_text("old")
        self.assert_refuses(message, "moe-test-ggml-graphs", name)


LEAF = {
    "op": "none",
    "type": "f32",
    "extents": [8, -1, 1, 1],
    "strides": [4, 32, 0, 0],
    "contiguous": True,
}


def node(op, *sources):
    return LEAF | {"op": op, "sources": sources, "parameters": [0] * 4}


class GraphFile(ToolTest):
    def write(self, *tensors):
        (self.folder / GRAPH).write_text(json.dumps(tensors))

    def test_silu_over_its_input_is_a_sigmoid(self):
        self.write(LEAF, node("silu", 0), node("div", 1, 0))
        x = np.float32([[0, -0.0, 1, -1, 1e-30, 50, -50, 3]])
        y = self.evaluate("moe-ref", [GRAPH], {"tensor 0": x}, ["tensor 2"])
        np.testing.assert_allclose(y["tensor 2"], 1 / (1 + np.exp(-np.float64(x))))

    def test_refusals(self):
        for message, change in {
            r'unknown key "fl\\x1bags"': {"fl\x1bags": 1},
            "another dimension than its slowest": {"extents": [-1, 8, 1, 1]},
            "op whose name is not ggml's": {"op": "\x1b[2J"},
            'wrong "parameters"': {"parameters": [2**31, 0, 0, 0]},
            'wrong "name"': {"name": "n" * 257},
        }.items():
            self.write(LEAF, node("sqr", 0) | change)
            self.assert_refuses(message, "moe-import", GRAPH)
