"""Experts that are given as [E, K, N]. Hopper reads them so; others turn them."""

import re
from dataclasses import replace

import numpy as np

from moec_testing import settings
from moec_testing.execution import FEW_KERNELS, FLOAT_TOLERANCE, ExecutionTest
from moec_testing.models import MoeModel
from moec_testing.testcase import each

ROWS_PER_EXPERT = [1, 0, 9, 70, 200]
MODEL = MoeModel(weights="bf16", hidden=384, width=128, experts=len(ROWS_PER_EXPERT))


class ColumnMajor(ExecutionTest):
    def check(self, model):
        """Returns whether each matrix is turned."""
        path = model.write(self.new_path(".gguf"))
        text = self.tool("moe-import", path, "--routing=external")
        text = re.sub(r'(moe.weight "[^"]*_exps.weight")', r"\1 column_major", text)
        ids = np.repeat(np.arange(model.experts), ROWS_PER_EXPERT)
        ids = self.rng.permutation(ids).reshape(-1, model.used)
        flags = () if settings.target() == "sm_90a" else FEW_KERNELS
        compiled = self.compile(text, len(ids), *flags, weights=path)
        compiled.check(self.routed_inputs(model, ids), [1, 9], FLOAT_TOLERANCE)
        weights = compiled.inspect()["weights"]
        return {each["turned"] for each in weights if each["column_major"]}

    @each(
        {
            "apart": MODEL,
            "merged and ragged": replace(
                MODEL, weights="f16", hidden=320, width=192, merged_gate_up=True
            ),
            "biased": replace(MODEL, architecture="gpt-oss", hidden=256, biases=True),
        }
    )
    def test_only_hopper_reads_columns(self, model):
        self.assertEqual(self.check(model), {settings.target() != "sm_90a"})

    def test_odd_shapes_are_turned(self):
        """Only down is odd. The others' last step of the depth is partial."""
        turned = self.check(replace(MODEL, hidden=200, width=64))
        self.assertEqual(turned, {True, settings.target() != "sm_90a"})
