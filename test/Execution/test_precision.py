"""Weights that are finer than bf16, and activations that are coarser."""

import numpy as np

from moec_testing import settings
from moec_testing.checkpoint_formats import Fp8, RowFp8
from moec_testing.checkpoints import Checkpoint
from moec_testing.execution import FEW_KERNELS, ExecutionTest, take
from moec_testing.models import MoeModel
from moec_testing.testcase import each

# Five roundings to 11 bits. With bf16's 8, the error is above 3e-3.
F16_TOLERANCE = 7e-4
F32_TOLERANCE = 2e-6
FP8_TOLERANCE = 6e-2

FP8_MODELS = {
    "blocks": lambda: Checkpoint(Fp8(), hidden=384, width=256),
    "one scale": lambda: Checkpoint(Fp8(None), hidden=256, width=384),
    "rows": lambda: Checkpoint(RowFp8(), hidden=256, width=128),
}


class Precision(ExecutionTest):
    @each(
        {
            "f16": ("f16", 256, F16_TOLERANCE),
            "f16 of an odd width": ("f16", 200, F16_TOLERANCE),
            "f32": ("f32", 256, F32_TOLERANCE),
        }
    )
    def test_fine_weights(self, case):
        weights, hidden, matvec_tolerance = case
        model = MoeModel(hidden=hidden, width=96, experts=4, weights=weights)
        inputs = self.routed_inputs(model, self.random_ids(model, 40))
        compiled = self.compile(model, 40, *FEW_KERNELS, external=True)
        compiled.check(inputs, tolerance=F16_TOLERANCE)
        compiled.check(take(inputs, slice(2)), tolerance=matvec_tolerance)

    @each(FP8_MODELS)
    def test_fp8_activations(self, make):
        if settings.target() != "sm_90a":
            self.skipTest("only Hopper's GEMM multiplies 8-bit floats")
        model = make()
        folder = model.write(self.new_path(""))
        flags = ["--gemm=fp8", "--batch-invariant", "--tile-height=48"]
        inputs = self.routed_inputs(model, self.random_ids(model, 100))
        inputs["x"] *= np.resize(np.float32([1, 1e4, 1e-6]), (100, 1))
        compiled = self.compile(folder, 100, *flags, external=True)
        rounded = compiled.check(inputs, tolerance=FP8_TOLERANCE)["y"]
        self.assert_same_bits(compiled.run(take(inputs, slice(7)))["y"], rounded[:7])

        exact = self.compile(folder, 100, *flags[1:], external=True).run(inputs)["y"]
        self.assertGreater(
            np.linalg.norm(rounded - exact), 1e-2 * np.linalg.norm(exact)
        )
