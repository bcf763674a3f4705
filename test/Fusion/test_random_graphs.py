"""On random graphs, the passes change no result, and fuse all that they should.

These use only the reference interpreter; the execution tests run such graphs on
each target.
"""

import itertools
import re
from collections import Counter

import numpy as np

from moec_testing.random_blocks import FLAWS, RandomBlock, seeds
from moec_testing.respelled_blocks import RespelledBlock
from moec_testing.testcase import ToolTest, each

SEEDS = seeds(2 * len(FLAWS))
TOKENS = [1, "used", 1, "experts", None, "hidden", 1, 6]
SWITCHES = ["route", "matmul", "epilogue", "shared", "combine", "addends"]


def count_ops(text):
    """The ops outside epilogues, less those that cost nothing."""
    ops = Counter(re.findall(r"^    %\S.* = moe\.(\w+)", text, re.MULTILINE))
    del ops["weight"], ops["reshape"], ops["token_cast"]
    return ops


class RandomGraphs(ToolTest):
    def load(self, block):
        self.block = block
        self.weights = block.write_weights(self.new_path(".gguf"))
        self.inputs = block.inputs()
        self.source = self.save_ir(block.graph.text())
        self.expected = self.interpret(self.source)

    def interpret(self, path):
        arguments = [path, "--weights", self.weights]
        return self.evaluate(
            "moe-ref", arguments, self.inputs, self.block.graph.outputs
        )

    def transform(self, *passes):
        """Checks that the passes keep every result, and returns the new IR."""
        text = self.tool("moe-opt", self.source, *passes)
        for name, actual in self.interpret(self.save_ir(text)).items():
            self.assertTrue(np.isfinite(actual).all())
            np.testing.assert_allclose(actual, self.expected[name], 1e-9, 1e-12)
        return text

    @each(SEEDS)
    def test_valid(self, seed):
        self.load(RandomBlock(seed))
        roles = Counter(name.split(".")[0] for name in self.block.graph.weights)
        fused = self.transform("--moe-fuse")
        remarks = self.diagnostics("moe-opt", self.source, "--moe-fuse")
        self.assertEqual(
            re.findall("not fused: (.{22})", remarks),
            ["a product with one row"] * roles["gate"],
        )
        ops = count_ops(fused)
        # A merged gate and up takes its bias as two views.
        bias_views = re.findall(r"moe\.view .* : tensor<\d", fused)
        matmuls = ops.pop("grouped_matmul")
        self.assertIn(matmuls, (2, 4))
        expected = Counter(
            route=roles["router"],
            sort=1,
            combine=1,
            mul_mat=roles["gate"],
            view=len(bias_views),
        )
        self.assertEqual(ops, +expected)

        primitives = self.transform("--moe-fuse", "--moe-decompose")
        self.assertNotRegex(primitives, "moe.(route|sort|grouped_matmul|combine) ")
        self.transform(f"--moe-fuse={SWITCHES[seed % len(SWITCHES)]}=false")

    @each(SEEDS)
    def test_flawed(self, seed):
        flaw, remark = list(FLAWS.items())[seed % len(FLAWS)]
        self.load(RandomBlock(seed, flaw))
        self.transform("--moe-fuse")
        self.transform("--moe-fuse=reassociate=true", "--moe-decompose")
        if remark:
            remarks = self.diagnostics("moe-opt", self.source, "--moe-fuse")
            self.assertIn(remark, remarks)

    @each(seeds(3 * len(TOKENS)))
    def test_respelled_blocks_fuse_as_fully(self, seed):
        plain = self.save_ir(RandomBlock(seed).graph.text())
        self.load(RespelledBlock(seed, TOKENS[seed % len(TOKENS)], seed % 3 == 2))
        fused = self.transform("--moe-fuse")
        expected = count_ops(self.tool("moe-opt", plain, "--moe-fuse"))
        self.assertEqual(count_ops(fused) - Counter(cast=99), expected)
        ports = re.compile(r"func\.func @graph.*\)")
        unfused = self.tool("moe-opt", self.source)
        self.assertEqual(ports.findall(fused), ports.findall(unfused))
        self.transform("--moe-fuse", "--moe-decompose")

    @each(seeds(len(FLAWS)))
    def test_flawed_with_a_fixed_token_count(self, seed):
        flaw, remark = list(FLAWS.items())[seed % len(FLAWS)]
        self.load(RespelledBlock(seed, ["used", 1, 6][seed % 3], flaw=flaw))
        self.transform("--moe-fuse")
        if remark:
            self.assertIn(
                remark, self.diagnostics("moe-opt", self.source, "--moe-fuse")
            )

    @each(SEEDS[::3])
    def test_slices_add_up(self, seed):
        self.load(RandomBlock(seed))
        bounds = [0, 1, 5, self.block.experts]
        total = 0
        for begin, end in itertools.pairwise(bounds):
            passes = ["--moe-fuse", f"--moe-slice-experts=begin={begin} end={end}"]
            passes += ["--moe-decompose"] * (begin == 1)
            sliced = self.save_ir(self.tool("moe-opt", self.source, *passes))
            total = total + self.interpret(sliced)["y"]
        np.testing.assert_allclose(total, self.expected["y"], 1e-9, 1e-12)
