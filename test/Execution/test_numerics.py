"""The promises about determinism, NaN and range."""

import numpy as np

from moec_testing.execution import FLOAT_TOLERANCE, ExecutionTest
from moec_testing.families import FAMILIES
from moec_testing.gguf_writer import Tensor
from moec_testing.models import MoeModel
from moec_testing.testcase import each


class Numerics(ExecutionTest):
    @each([2, 700])
    def test_every_run_gives_the_same_bits(self, tokens):
        compiled = self.compile(FAMILIES["qwen35moe"], tokens)
        inputs = {"x": self.normal(tokens, 128)}
        first = compiled.run(inputs)["y"]
        self.assertTrue(np.isfinite(first).all() and first.any())
        for _ in range(2):
            self.assert_same_bits(compiled.run(inputs)["y"], first)

    @each(["llama", "deepseek2", "gpt-oss"])
    def test_nan_rows_change_no_other_row(self, name):
        model = FAMILIES[name]
        compiled = self.compile(model, 150)
        for tokens, bad in ((3, [1]), (150, [0, 7, 64, 149])):
            x = self.normal(tokens, model.hidden)
            clean = compiled.run({"x": x})
            x[bad[0]] = np.nan
            x[bad[1:], 5] = [np.nan, np.inf, -np.inf][: len(bad) - 1]
            dirty = compiled.run({"x": x})

            for port in ("y", "ids"):
                self.assert_same_bits(
                    np.delete(dirty[port], bad, 0), np.delete(clean[port], bad, 0)
                )
            self.assertTrue(np.isnan(dirty["y"][bad[0]]).all())
            for ids in dirty["ids"][bad]:
                self.assertEqual(len(set(ids) & set(range(model.experts))), model.used)

    def test_zero_rows_pass_the_shared_gate(self):
        """Engines pad a batch with them, and silu(0) / 0 is no sigmoid."""
        model = FAMILIES["qwen2moe"]
        x = np.zeros((2, model.hidden), np.float32)
        np.testing.assert_array_equal(self.compile(model, 2).run({"x": x})["y"], x)

    @each(["f16", "q8_0"])
    def test_values_outside_the_range_of_f16(self, weights):
        model = MoeModel(hidden=128, width=64, weights=weights)
        inputs = self.routed_inputs(model, self.random_ids(model, 100))
        inputs["x"] *= np.resize(np.float32([1e6, 1e-8, 0, 1]), (100, 1))
        tolerance = FLOAT_TOLERANCE * (1 if weights == "f16" else 3)
        self.compile(model, 100, external=True).check(inputs, [3], tolerance)

    def test_router_tells_logits_apart_in_f32(self):
        """In bf16 or f16 these logits are equal, and the tie would go to id 0."""
        model = MoeModel(hidden=64, width=32, experts=4, used=1)
        router = {"blk.0.ffn_gate_inp.weight": Tensor.of(np.eye(4, 64))}
        compiled = self.compile(model.write(self.new_path(".gguf"), router), 300)
        best = self.rng.integers(1, 4, 300)
        x = np.ones((300, 64), np.float32)
        x[np.arange(300), best] += 1e-5
        outputs = compiled.check({"x": x}, tokens=[2])
        np.testing.assert_array_equal(outputs["ids"][:, 0], best)
