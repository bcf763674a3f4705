"""Graphs in other programs' spellings run on the fused kernels, with their ports."""

from moec_testing.execution import FEW_KERNELS, ExecutionTest
from moec_testing.families import FAMILIES
from moec_testing.random_blocks import seeds
from moec_testing.respelled_blocks import RespelledBlock
from moec_testing.testcase import each

TOKENS = [1, "used", "experts", "hidden", 1, 5]


class OwnGraphs(ExecutionTest):
    def check_block(self, block, *flags):
        weights = block.write_weights(self.new_path(".gguf"))
        program = self.compile(block.graph.text(), *flags, weights=weights)
        program.check(block.inputs())
        return program

    def launches(self, program, tokens):
        return program.inspect(f"--tokens={tokens}")["launches"]

    @each(seeds(len(TOKENS)))
    def test_fixed_token_count(self, seed):
        """The limit is on the caller's T, which such a graph ignores."""
        block = RespelledBlock(3000 + seed, TOKENS[seed % len(TOKENS)])
        fixed = self.check_block(block, 2)
        ports = [port["shape"][0] for port in fixed.inspect()["inputs"]]
        self.assertEqual(set(ports), {block.tokens})

        twin = RespelledBlock(3000 + seed, None)
        dynamic = self.compile(twin.graph.text(), block.tokens)
        self.assertLessEqual(
            len(self.launches(fixed, 1)), len(self.launches(dynamic, block.tokens))
        )

    @each(seeds(4))
    def test_weights_as_arguments(self, seed):
        block = RespelledBlock(4000 + seed, [None, 1, None, 3][seed % 4], True)
        self.check_block(block, block.tokens)

    def test_sum_of_two_dense_matmuls(self):
        model = FAMILIES["nemotron_h_moe"]
        program = self.compile(model, 9, *FEW_KERNELS)
        program.check({"x": self.normal(9, model.hidden)}, tokens=[1, 2])
        for tokens in (1, 9):
            self.assertNotIn("moe_add", str(self.launches(program, tokens)))
