"""Random blocks give the reference's results, fused or not, flawed or not."""

from moec_testing.execution import ExecutionTest
from moec_testing.random_blocks import FLAWS, RandomBlock, seeds
from moec_testing.testcase import each

SWITCHES = ["route", "matmul", "epilogue", "shared", "combine", "addends"]


class RandomGraphs(ExecutionTest):
    def check_block(self, block, *flag_sets):
        weights = block.write_weights(self.new_path(".gguf"))
        source, inputs = block.graph.text(), block.inputs()
        programs = [
            self.compile(source, block.tokens, *flags, weights=weights)
            for flags in flag_sets
        ]
        for program in programs:
            program.check(inputs)

    @each(seeds(12))
    def test_valid(self, seed):
        switch = "all" if seed % 2 else SWITCHES[seed // 2 % len(SWITCHES)]
        self.check_block(RandomBlock(1000 + seed), [], [f"--no-fuse={switch}"])

    @each(seeds(len(FLAWS)))
    def test_flawed(self, seed):
        self.check_block(RandomBlock(2000 + seed, list(FLAWS)[seed % len(FLAWS)]), [])
