"""With --batch-invariant, a token's bits depend on that token alone."""

from dataclasses import replace

import numpy as np

from moec_testing.execution import ExecutionTest, take
from moec_testing.families import FAMILIES
from moec_testing.graph import Graph, T
from moec_testing.testcase import each

TOKENS = 800
# Lengths at which a GPU would otherwise take different kernels.
SIZES = (1, 2, 3, 8, 17, 64, 65, 250, 768)

MODELS = {
    # Rows deep enough for the matvec and the router to split them.
    "gated shared expert": replace(
        FAMILIES["qwen2moe"],
        hidden=1280,
        experts=16,
        width=256,
        shared_width=256,
        weights="q4_k",
    ),
    "grouped sigmoid router": replace(FAMILIES["deepseek2"], weights="bf16"),
}


class BatchInvariance(ExecutionTest):
    def assert_same_rows(self, compiled, inputs, whole, rows):
        expected = take(whole, rows)
        for name, actual in compiled.run(take(inputs, rows)).items():
            with self.subTest(output=name, tokens=len(rows)):
                self.assert_same_bits(actual, expected[name])

    @each(MODELS)
    def test_sizes_and_compositions(self, model):
        compiled = self.compile(model, TOKENS, "--batch-invariant")
        inputs = {"x": self.normal(TOKENS, model.hidden)}
        whole = compiled.run(inputs)
        few = slice(2)
        expected = compiled.reference(take(inputs, few))
        self.assert_close(whole["y"][few], expected["y"], 3e-2)
        for size in SIZES:
            rows = self.rng.permutation(TOKENS)[:size]
            self.assert_same_rows(compiled, inputs, whole, rows)
        # The same few experts get every row.
        self.assert_same_rows(compiled, inputs, whole, np.full(300, 7))

    def test_extreme_neighbours(self):
        model = FAMILIES["qwen35moe"]
        compiled = self.compile(model, 70, "--batch-invariant")
        x = self.normal(70, model.hidden)
        calm = compiled.run({"x": x})["y"]
        x[1::6], x[3::6], x[5::6] = np.nan, 1e30, 0
        self.assert_same_bits(compiled.run({"x": x})["y"][::2], calm[::2])

    def test_chunks(self):
        model = FAMILIES["qwen35moe"]
        compiled = self.compile(model, 200, "--batch-invariant")
        limit = f"--workspace-limit={compiled.inspect()['workspace_bytes'] // 3}"
        chunked = self.compile(model, 200, "--batch-invariant", limit)
        self.assertGreater(chunked.inspect()["chunks"], 2)
        inputs = {"x": self.normal(200, model.hidden)}
        whole = compiled.run(inputs)
        for size in (1, 131, 200):
            self.assert_same_rows(chunked, inputs, whole, np.arange(size))

    def test_a_graph_that_mixes_tokens_is_refused(self):
        g = Graph()
        g.outputs["y"] = g.view(g.input("x", (T, 64)), (T, 64), 0, (0, 4))
        arguments = [self.save_ir(g.text()), "--batch-invariant", "-o", "a.moe"]
        message = "cannot be batch invariant, because moe.view mixes tokens"
        self.assert_refuses(message, "moe-compile", *arguments)
