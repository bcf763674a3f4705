"""What the compiler builds for each GPU target. Nothing here needs a GPU.

--full adds each weight format on each target, which takes long.
"""

import re
from dataclasses import replace
from pathlib import Path

import comgr
from cards import CARDS
from checks import BinaryTest

from moec_testing import settings
from moec_testing.formats import FORMATS
from moec_testing.gguf_writer import write_gguf
from moec_testing.graph import Graph, T
from moec_testing.models import REAL_SHAPES, MoeModel
from moec_testing.testcase import each

QWEN = REAL_SHAPES["qwen3-30b-a3b"]
Q4_K_M = replace(QWEN, weights="q4_k", formats={"ffn_down": "q6_k"})

# To save time these leave the kernels of long batches to a close relative.
RELATIVES = {"sm_80", "sm_89", "sm_90a", "sm_100", "gfx90a", "gfx1031", "gfx1032"}
RELATIVES |= {"gfx1101", "gfx1103", "gfx1150", "gfx1151", "gfx1200"}

LAYERS = {
    f"{target}-q4_k_m": (target, Q4_K_M, 32 if target in RELATIVES else 2048)
    for target in CARDS
}
if settings.full_matrices():
    LAYERS |= {
        f"{target}-{weights}": (target, replace(QWEN, weights=weights), 2048)
        for target in CARDS
        for weights in FORMATS
    }


def router(experts):
    g = Graph()
    scores = g.unary("soft_max", g.input("logits", (T, experts)))
    ids = g.top_k(scores, 2)
    g.outputs = {"ids": ids, "y": g.get_rows(g.reshape(scores, T, experts, 1), ids)}
    return g.text()


def product(experts):
    g = Graph()
    x, ids = g.input("x", (T, 1, 128)), g.input("ids", (T, 2), "i32")
    matrices = g.weight("experts", (experts, 128, 128), "bf16")
    g.outputs = {"y": g.call("mul_mat_id", (matrices, x, ids), (T, 2, 128))}
    return g.text()


class Binaries(BinaryTest):
    def header_of(self, model):
        path = self.new_path(".gguf")
        return write_gguf(path, model.metadata(), model.tensors(), sparse=True)

    @each(LAYERS)
    def test_layer(self, case):
        target, model, tokens = case
        built = self.build(target, self.header_of(model), f"--max-tokens={tokens}")
        self.check_instructions(built, model.weights)
        if tokens == 2048 and CARDS[target].multiplies_bf16:
            routers = [k for n, k in built.kernels.items() if "exact_product" in n]
            self.assertTrue(any(k.count("HMMA.*|v_(wmma|mfma).*") for k in routers))
        if tokens == 2048 and model is Q4_K_M:
            uses_integers = any(k.count("IMMA.*") for k in built.kernels.values())
            self.assertEqual(uses_integers, CARDS[target].fast_integers)
        self.check_kernels(built)

    @each(list(CARDS) if settings.full_matrices() else ["sm_90a", "gfx1100"])
    def test_offloaded_layer(self, target):
        flags = ["--max-tokens=32", "--offload"]
        built = self.build(target, self.header_of(Q4_K_M), *flags)
        self.assertIn("moe_fetch_experts", built.kernels)
        self.check_kernels(built)

    @each(["sm_75", "gfx906", "gfx1201"])
    def test_plain_kernels(self, target):
        model = self.header_of(MoeModel(weights="iq2_xs"))
        self.check_kernels(self.build(target, model, "--plain-kernels"))

    @each(["sm_75", "gfx942"])
    def test_the_sort_of_the_most_experts_fits(self, target):
        built = self.build(target, self.save_ir(product(4096)))
        self.assertIn("moe_sort_pairs", built.kernels)
        self.check_kernels(built)

    def test_every_target_has_a_card(self):
        page = (Path(__file__).parents[2] / "docs/supported.md").read_text()
        # test/Vulkan reads the code of the others.
        self.assertCountEqual(re.findall(r"`(?!vulkan)(\w+)` \| GPU", page), CARDS)


class Faults(BinaryTest):
    """The checks notice what they are for."""

    def test_a_spill(self):
        built = self.build("gfx1030", self.save_ir(router(4096)))
        self.assertRegex(built.warnings, "registers are spilled in moe_choose_experts")
        with self.assertRaisesRegex(AssertionError, "moe_choose_experts spills"):
            self.check_kernels(built)

    @each(["sm_80", "gfx1100"])
    def test_a_launch_that_disagrees(self, target):
        built = self.build(target, self.save_ir(router(8)))
        name, right = built.launches.popitem()
        for wrong in (
            replace(right, operands=right.operands + 1),
            replace(right, threads=2 * right.threads),
            replace(right, shared_bytes=CARDS[target].shared_bytes + 1),
            replace(right, starts_early=1),
        ):
            built.launches[name] = wrong
            self.assertRaises(AssertionError, self.check_kernels, built)
        built.launches[name] = right
        self.check_kernels(built)

    def test_code_that_comgr_cannot_decode(self):
        built = self.build("gfx1030", self.save_ir(router(8)))
        end_of_program = bytes.fromhex("000081bf")
        built.code.write_bytes(
            built.code.read_bytes().replace(end_of_program, bytes.fromhex("0000ffbf"))
        )
        with self.assertRaisesRegex(comgr.RefusedError, "disassemble"):
            self.check_with_comgr(built)
