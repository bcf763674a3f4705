"""Slices of the experts add up to the whole layer."""

import itertools

import numpy as np

from moec_testing.execution import QUANTIZED_TOLERANCE, ExecutionTest, take
from moec_testing.families import FAMILIES
from moec_testing.testcase import each

TOKENS = 150


class Slices(ExecutionTest):
    def check_slices(self, model, inputs, external=False):
        path = model.write(self.new_path(".gguf"))
        bounds = itertools.pairwise([0, 3, model.experts])
        slices = [
            self.compile(path, TOKENS, f"--experts={lo}:{hi}", external=external)
            for lo, hi in bounds
        ]
        expected = slices[0].reference(inputs)
        for count in (2, TOKENS):
            parts = [part.run(take(inputs, slice(count))) for part in slices]
            total = sum(part["y"] for part in parts)
            self.assert_close(total, expected["y"][:count], QUANTIZED_TOLERANCE)
            for part in [] if external else parts:
                np.testing.assert_array_equal(part["ids"], expected["ids"][:count])

    @each(["qwen35moe", "gpt-oss", "llama4", "nemotron_h_moe"])
    def test_whole_block(self, name):
        model = FAMILIES[name]
        self.check_slices(model, {"x": self.normal(TOKENS, model.hidden)})

    def test_supplied_ids(self):
        model = FAMILIES["llama"]
        ids = self.random_ids(model, TOKENS)
        # Subtracting the slice's first expert must not wrap an id into range.
        ids[:4, 1] = [-1, model.experts, -(2**31), 2**31 - 1]
        self.check_slices(model, self.routed_inputs(model, ids), external=True)

    def test_costs_no_launch(self):
        path = FAMILIES["gpt-oss"].write(self.new_path(".gguf"))
        whole, part = (
            self.compile(path, TOKENS, *flags).inspect()["launches"]
            for flags in ([], ["--experts=2:5"])
        )
        self.assertEqual(len(part), len(whole))

    def test_refusals(self):
        for name, experts, message in [
            ("llama", "4:9", "0 <= LO < HI <= 8"),
            ("kimi-k3", "0:4", "would not add up"),
        ]:
            path = FAMILIES[name].write(self.new_path(".gguf"))
            flags = ["--target=cpu", f"--experts={experts}", "-o", "a.moe"]
            self.assert_refuses(message, "moe-compile", path, *flags)
