"""Shapes at which Hopper's GEMM shares one job among several blocks."""

import re

import numpy as np

from moec_testing import settings
from moec_testing.execution import FLOAT_TOLERANCE, ExecutionTest, take
from moec_testing.models import MoeModel
from moec_testing.testcase import each

# The gate's depth is split. With 3 experts there are fewer jobs than blocks,
# so the parts run together; with 48 there are more, and they follow each other.
DEEP = {
    "few jobs": MoeModel(hidden=4096, experts=3, width=256, weights="q4_k"),
    "many jobs": MoeModel(hidden=4224, experts=48, width=640),
    "four parts": MoeModel(hidden=8320, experts=40, width=576, weights="q4_0"),
}


def gemms(compiled):
    return [each for each in compiled.inspect()["launches"] if "gemm" in each["kernel"]]


class SharedJobs(ExecutionTest):
    def setUp(self):
        if settings.target() != "sm_90a":
            self.skipTest("only sm_90a shares jobs")
        super().setUp()

    def check_some_rows(self, compiled, inputs, tolerance):
        """The reference is slow, so it gets a sample."""
        y = compiled.run(inputs)["y"]
        rows = self.rng.permutation(len(y))[:24]
        expected = compiled.reference(take(inputs, rows))["y"]
        self.assert_close(y[rows], expected, tolerance)
        return y

    def compile_and_find_clusters(self, model, tokens, *flags):
        """Also, for each GEMM of the longest batch, whether it runs in clusters."""
        dump = self.new_path("")
        dump.mkdir()
        self.environment["MOE_DUMP_KERNELS"] = str(dump)
        compiled = self.compile(model, tokens, *flags, external=True)
        (code,) = (path.read_text() for path in dump.glob("*.ll"))
        groups = re.findall(r'^attributes (#\d+) .*"nvvm.cluster_dim"', code, re.M)
        kernels = dict(re.findall(r"^define .*@(\w+)\(.* (#\d+)", code, re.M))
        return compiled, [kernels[each["kernel"]] in groups for each in gemms(compiled)]

    @each(DEEP)
    def test_split_depth(self, model):
        compiled = self.compile(model, 120, external=True)
        self.assertIn("partial_sums", gemms(compiled)[0]["writes"])
        inputs = self.routed_inputs(model, self.random_ids(model, 120))
        y = self.check_some_rows(compiled, inputs, 3e-2)
        # Other rows' ids decide which jobs are split, but never this row's bits.
        inputs["ids"][1::2] = [0, -1]
        self.assert_same_bits(compiled.run(inputs)["y"][::2], y[::2])

    def test_clusters(self):
        if settings.uses_executor():
            self.skipTest("the executor has no clusters")
        model = MoeModel(hidden=4096, experts=7, used=1, width=4224, weights="bf16")
        # Too low to halve, halved unevenly, full, and in several tiles.
        counts = [1, 16, 17, 0, 320, 321, 900]
        ids = self.rng.permutation(np.repeat(np.arange(7), counts))[:, None]
        inputs = self.routed_inputs(model, ids)
        path = model.write(self.new_path(".gguf"))
        clustered, chosen = self.compile_and_find_clusters(path, len(ids))
        self.assertEqual(chosen, [True, True])
        alone, chosen = self.compile_and_find_clusters(
            path, len(ids), "--batch-invariant"
        )
        self.assertEqual(chosen, [False, False])
        y = self.check_some_rows(clustered, inputs, FLOAT_TOLERANCE)
        # The reference checked some rows, and this checks all.
        self.assert_close(y, alone.run(inputs)["y"], 2e-3)
