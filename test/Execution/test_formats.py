"""Every weight format and awkward shape, through the matvec and the GEMM."""

from dataclasses import replace

import numpy as np

from moec_testing import settings
from moec_testing.execution import (
    FEW_KERNELS,
    FLOAT_TOLERANCE,
    QUANTIZED_TOLERANCE,
    ExecutionTest,
)
from moec_testing.formats import FORMATS
from moec_testing.models import MoeModel
from moec_testing.testcase import each

# On either side of the GEMM's tile widths, and more than one tile.
ROWS_PER_EXPERT = [1, 0, 8, 9, 17, 33, 65, 130, 301]
SKEWED = MoeModel(hidden=512, width=256, experts=len(ROWS_PER_EXPERT), used=2)


PARTS = ("ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")

# Stepping by a third of the list gives each triple formats of different kinds.
_STEP = -(-len(FORMATS) // 3)
_NAMES = [*FORMATS, *FORMATS]
TRIPLES = {
    ", ".join(names): names for names in (_NAMES[i::_STEP][:3] for i in range(_STEP))
}


class Formats(ExecutionTest):
    def check_skewed(self, model, tokens):
        ids = np.repeat(np.arange(model.experts), ROWS_PER_EXPERT)
        ids = self.rng.permutation(ids).reshape(-1, model.used)
        quantized = any(
            FORMATS[name].is_quantized
            for name in (model.weights, *model.formats.values())
        )
        self.compile(model, len(ids), external=True).check(
            self.routed_inputs(model, ids),
            tokens,
            QUANTIZED_TOLERANCE if quantized else FLOAT_TOLERANCE,
        )

    @each(list(FORMATS))
    def test_format(self, name):
        self.check_skewed(replace(SKEWED, weights=name), tokens=[1, 3])

    @each(
        {
            "q4_k_m": ("q4_k", "q4_k", "q6_k"),
            "all differ": ("q6_k", "q4_k", "q8_0"),
            "one rotated": ("tq3_1s", "q4_0", "tq4_1s"),
            "float and quantised": ("bf16", "q8_0", "f16"),
        }
    )
    def test_mixed_formats(self, names):
        formats = dict(zip(PARTS, names, strict=True))
        self.check_skewed(replace(SKEWED, hidden=256, formats=formats), tokens=[2])

    @each(TRIPLES)
    def test_three_formats(self, names):
        """All formats in a third of the compilations, with one height of tiles."""
        model = MoeModel(experts=4, formats=dict(zip(PARTS, names, strict=True)))
        ids = self.rng.permutation(np.repeat([0, 2, 3], [1, 18, 45])).reshape(-1, 2)
        compiled = self.compile(model, len(ids), *FEW_KERNELS, external=True)
        compiled.check(self.routed_inputs(model, ids), tokens=[2])

    @each(TRIPLES | {name: [name] * 3 for name in ("q4_k", "mxfp4", "q2_k")})
    def test_integers(self, names):
        if settings.target() not in (
            "sm_80",
            "sm_86",
            "sm_89",
            "sm_90",
            "sm_100",
            "sm_120",
            "vulkan",
            "vulkan-dot8",
            "vulkan-dot32",
        ):
            self.skipTest("this target's GEMM multiplies no bytes")
        # Gate and up are multiplied alike, so a float would hide its neighbour.
        names = [name if FORMATS[name].block_size > 1 else "q8_0" for name in names]
        model = MoeModel(experts=4, formats=dict(zip(PARTS, names, strict=True)))
        ids = self.rng.permutation(np.repeat([0, 2, 3], [1, 18, 99])).reshape(-1, 2)
        flags = ["--gemm=integers", "--tile-height=48"]
        compiled = self.compile(model, len(ids), *flags, external=True)
        self.assertIn("stage_blocks", str(compiled.inspect()))
        compiled.check(self.routed_inputs(model, ids), tokens=[5])

    @each(
        {
            "one block": ("q4_0", 32, 32),
            "288 by 96": ("mxfp4", 288, 96),
            "2880 by 64": ("mxfp4", 2880, 64),
            "64 by 2880": ("mxfp4", 64, 2880),
            "704 by 160": ("q8_0", 704, 160),
            "192 by 704": ("nvfp4", 192, 704),
            "96 by 1856": ("q5_1", 96, 1856),
            "72 by 40": ("bf16", 72, 40),
            "72 by 64": ("bf16", 72, 64),
            "288 by 1568": ("bf16", 288, 1568),
            "odd": ("f16", 67, 33),
        }
    )
    def test_width(self, case):
        weights, hidden, width = case
        model = replace(SKEWED, weights=weights, hidden=hidden, width=width)
        self.check_skewed(model, tokens=[2])

    def test_rows_too_short_for_a_k_block(self):
        model = replace(
            SKEWED, hidden=256, width=96, weights="q4_k", formats={"ffn_down": "q5_0"}
        )
        self.check_skewed(model, tokens=[1])

    @each(["q4_k", "q8_0", "bf16"])
    def test_deep_rows(self, weights):
        """Long enough for every pipeline stage to be reused several times."""
        model = MoeModel(hidden=2048, width=768, experts=2, used=2, weights=weights)
        inputs = self.routed_inputs(model, self.random_ids(model, 7))
        compiled = self.compile(model, 200, external=True)
        compiled.check_repeated(inputs, 1, 200)
