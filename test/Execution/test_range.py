"""Operands far outside the range of f16, in which some targets multiply."""

from dataclasses import replace

import numpy as np

from moec_testing.execution import FLOAT_TOLERANCE, ExecutionTest
from moec_testing.gguf_writer import Tensor
from moec_testing.models import MoeModel
from moec_testing.testcase import each

SMALL = MoeModel(hidden=128, width=128, experts=4, used=1)
UP, DOWN = (f"blk.0.ffn_{part}_exps.weight" for part in ("up", "down"))


class Range(ExecutionTest):
    def check(self, model, tensors, columns=1, flags=(), **options):
        """Each expert alone makes some tokens' results, by GEMM and by matvec."""
        path = model.write(self.new_path(".gguf"), tensors)
        inputs = self.routed_inputs(model, np.arange(16)[:, None] % model.experts)
        inputs["x"] *= np.float32(columns)
        compiled = self.compile(path, 16, "--matvec-tokens=4", *flags, external=True)
        compiled.check(inputs, [4], **options)

    def experts_of(self, name, sizes):
        parts = [Tensor.random(name, (128, 128), self.rng, rms) for rms in sizes]
        blocks = np.concatenate([part.blocks for part in parts])
        return replace(parts[0], shape=(len(sizes), 128, 128), blocks=blocks)

    @each(["f32", "mxfp4", "q8_0"])
    def test_huge_and_tiny_experts(self, name):
        # Those of Q8_0 are what its f16 scale allows.
        huge, tiny = (1e6, 1e-4) if name == "q8_0" else (1e9, 1e-9)
        sizes = [huge, 1, tiny, huge]
        tensors = {
            UP: self.experts_of(name, sizes),
            DOWN: self.experts_of(name, np.roll(sizes, 1)),
        }
        self.check(replace(SMALL, weights=name), tensors)

    @each({"huge first": 70, "tiny first": -100})
    def test_scales_beyond_what_a_bf16_code_leaves(self, exponent):
        """Down undoes the size of up, and expert 1 is ordinary."""
        exponents = np.array([exponent, 0, exponent // 2, exponent])
        tensors = {
            UP: self.experts_of("mxfp4", 2.0**exponents),
            DOWN: self.experts_of("mxfp4", 2.0**-exponents),
        }
        self.check(replace(SMALL, weights="mxfp4"), tensors)

    def test_small_terms_of_a_row_still_count(self):
        """Each hidden value meets a weight that undoes its size."""
        sizes = np.resize([1e-3, 1, 1e3], 128)
        tensors = {
            UP: Tensor.of(self.normal(4, 128, 128) * sizes[:, None]),
            DOWN: Tensor.of(self.normal(4, 128, 128) / sizes),
        }
        self.check(replace(SMALL, weights="f32"), tensors, tolerance=FLOAT_TOLERANCE)

    def test_values_that_grow_along_a_row(self):
        """One warp of the matvec has the whole depth, and meets ever larger ones."""
        model = replace(SMALL, hidden=2048, weights="q4_0")
        self.check(model, {}, np.geomspace(1, 1e7, 2048), ["--matvec-warps=1"])
