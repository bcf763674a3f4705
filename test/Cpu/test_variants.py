"""The integer products of every CPU variant, NEON's under qemu."""

import re
from dataclasses import replace
from pathlib import Path

import emulator
import numpy as np

from moec_testing.execution import QUANTIZED_TOLERANCE, Compiled
from moec_testing.families import FAMILIES
from moec_testing.formats import FORMATS
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.graph import Graph, T
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

# The best first, each with a flag that /proc/cpuinfo shows for it.
VARIANTS = {"cpu-avx512": "avx512_vnni", "cpu-avx2": "avx2", "cpu-neon": "asimddp"}
HOST_FLAGS = Path("/proc/cpuinfo").read_text().split()
NATIVE = [target for target, flag in VARIANTS.items() if flag in HOST_FLAGS]
REPACKED = [
    *("q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"),
    *("iq4_nl", "iq4_xs", "tq2_0", "q1_0", "q2_0", "mxfp4", "nvfp4"),
]
# Repacked too, but kernels round their levels.
ROTATED = ["tq3_1s", "tq4_1s"]
# These would grow.
IN_PLACE = [
    *("iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "tq1_0"),
]


def products(names, experts, columns, depth):
    """One input times the experts of each format."""
    g = Graph()
    x, ids = g.input("x", (T, 1, depth)), g.input("ids", (T, 1), "i32")
    for name in names:
        weight = g.weight(name, (experts, columns, depth), name)
        g.outputs[name] = g.call("mul_mat_id", (weight, x, ids), (T, 1, columns))
    return g


class Variants(ToolTest):
    def compile(self, target, tensors, metadata, graph=None, *options):
        weights = write_gguf(self.new_path(".gguf"), metadata, tensors)
        source = self.save_ir(graph.text()) if graph else weights
        path = self.new_path(".moe")
        flags = [f"--target={target}", "--max-tokens=80", *options, "-o", path]
        self.tool("moe-compile", source, *flags)
        return Compiled(self, path, source, weights, [])

    def need_emulator(self):
        if reason := emulator.why_unavailable():
            self.skipTest(reason)

    def run_on(self, target, compiled, tensors, inputs):
        if target in NATIVE:
            return compiled.run(inputs)
        if target != "cpu-neon":
            self.skipTest(f"compiled, but this CPU lacks {VARIANTS[target]}")
        self.need_emulator()
        return emulator.run(compiled, tensors, inputs)

    def check(self, target, compiled, tensors, inputs, tolerance):
        actual = self.run_on(target, compiled, tensors, inputs)
        for name, expected in compiled.reference(inputs).items():
            with self.subTest(output=name):
                self.assert_close(actual[name], expected, tolerance)

    def extreme_weights(self, name, shape):
        """Half of the blocks are mostly one byte, as the largest levels are."""
        tensor = Tensor.random(name, shape, self.rng)
        blocks, at = tensor.blocks, tensor.format.scale_at
        fill = self.rng.choice(np.uint8([0, 0x77, 0x7F, 0x80, 0xFF]), (len(blocks), 1))
        is_filled = self.rng.random(blocks.shape) < 0.95
        is_filled[::2] = is_filled[:, at : at + (8 if name == "iq1_m" else 4)] = False
        return replace(tensor, blocks=np.where(is_filled, fill, blocks))

    @each(
        {f"{target}-repacked": (target, REPACKED, 40) for target in VARIANTS}
        | {f"{target}-in-place": (target, IN_PLACE, 64) for target in VARIANTS}
    )
    def test_is_exact_where_rounding_loses_nothing(self, case):
        """So decoding is lossless, and no sum saturates."""
        # Unequal panels and a partial strip. Lone rows, a padded pass, two tiles.
        target, formats, columns = case
        shape = (3, columns, 1280)
        ids = self.rng.permutation(np.repeat(np.int32([-1, 0, 1, 2]), [1, 1, 11, 61]))
        x = self.rng.integers(-127, 128, (len(ids), 40, 32))
        x[:, :, 7] = 127
        x[::3], x[1::6] = 127, -127
        x = x * 2.0 ** self.rng.integers(-2, 3, (len(ids), 40, 1))
        inputs = {"x": np.float32(x).reshape(-1, 1, 1280), "ids": ids[:, None]}

        g = products(formats, *shape)
        tensors = {w: self.extreme_weights(w.split(".")[0], shape) for w in g.weights}
        compiled = self.compile(target, tensors, {"general.architecture": "test"}, g)
        self.check(target, compiled, tensors, inputs, 1e-5)

    @each(list(VARIANTS))
    def test_the_files_layout_gives_the_bits_of_strips(self, target):
        # Lone rows, a padded pass and two tiles, as above.
        ids = self.rng.permutation(np.repeat(np.int32([-1, 0, 1, 2]), [1, 1, 11, 61]))
        inputs = {"x": self.normal(len(ids), 1, 1280), "ids": ids[:, None]}
        shape = (3, 64, 1280)
        g = products(REPACKED, *shape)
        tensors = {w: self.extreme_weights(w.split(".")[0], shape) for w in g.weights}
        metadata = {"general.architecture": "test"}
        packed, in_place = (
            self.compile(target, tensors, metadata, g, *options)
            for options in ([], ["--offload"])
        )
        self.assertFalse(any(w["packed"] for w in in_place.inspect()["weights"]))
        actual = self.run_on(target, in_place, tensors, inputs)
        for name, expected in self.run_on(target, packed, tensors, inputs).items():
            with self.subTest(output=name):
                self.assert_same_bits(actual[name], expected)

    @each({"integers": 96, "a partial strip, in f32": 40})
    def test_offloaded_block(self, width):
        formats = {"ffn_gate_exps": "q4_k", "ffn_up_exps": "q6_k", "ffn_down": "f16"}
        model = MoeModel(hidden=256, width=width, formats=formats)
        compiled = self.compile(
            "cpu", model.tensors(), model.metadata(), None, "--offload"
        )
        tolerance = 1e-5 if width % 32 else QUANTIZED_TOLERANCE
        compiled.check({"x": self.normal(30, model.hidden)}, [1], tolerance)

    @each(list(VARIANTS))
    def test_whole_block(self, target):
        model = replace(
            FAMILIES["qwen2moe"],
            hidden=256,
            width=256,
            weights="q4_k",
            formats={"ffn_up_exps": "q6_k", "ffn_down": "q8_0", "up_shexp": "f16"},
        )
        tensors = model.tensors()
        compiled = self.compile(target, tensors, model.metadata())
        inputs = {"x": self.normal(19, model.hidden)}
        self.check(target, compiled, tensors, inputs, QUANTIZED_TOLERANCE)

    @each({"one packed copy": (64, 1), "up starts inside a strip": (40, 2)})
    def test_merged_gate_and_up(self, case):
        width, copies = case
        model = MoeModel(
            hidden=64, width=width, merged_gate_up=True, formats={"ffn_down": "f16"}
        )
        compiled = self.compile("cpu", model.tensors(), model.metadata())
        compiled.check({"x": self.normal(30, model.hidden)}, [1])
        names = [weight["name"] for weight in compiled.inspect()["weights"]]
        self.assertEqual(names.count("blk.0.ffn_gate_up_exps.weight"), copies)

    def test_every_type_with_integer_levels_is_multiplied_as_integers(self):
        for name in FORMATS:
            source = self.save_ir(products([name], 2, 32, 256).text())
            flags = [
                "--target=cpu-avx2",
                "--max-tokens=1",
                "--emit=scheduled",
                "-o",
                "-",
            ]
            rounds = "reads <i8" in self.tool("moe-compile", source, *flags)
            self.assertEqual(rounds, name in REPACKED + ROTATED + IN_PLACE, name)

    def test_repacking_adds_at_most_four_percent(self):
        source = self.save_ir(products(FORMATS, 2, 32, 256).text())
        flags = ["--target=cpu-avx2", "--max-tokens=1", "--emit=plan", "-o", "-"]
        plan = self.tool("moe-compile", source, *flags)
        sizes = dict(re.findall(r'plan.weight "(\w+)\..*slab_bytes = (\d+)', plan))
        self.assertCountEqual(sizes, REPACKED + ROTATED)
        for name, size in sizes.items():
            in_file = 32 * 256 // FORMATS[name].block_size * FORMATS[name].block_bytes
            self.assertLessEqual(int(size), 1.04 * in_file, name)

    def test_the_best_variant_is_chosen_at_load(self):
        if not NATIVE:
            self.skipTest("this CPU has none of the variants")
        model = MoeModel(hidden=64, width=32)
        inputs = {"x": self.normal(5, model.hidden)}
        all_three, best = (
            self.compile(targets, model.tensors(), model.metadata()).check(inputs)["y"]
            for targets in (",".join(reversed(VARIANTS)), NATIVE[0])
        )
        # The router's sums, and so the bits, depend on the width of a register.
        self.assert_same_bits(all_three, best)

    def test_neon_is_refused_without_its_dot_product(self):
        self.need_emulator()
        model = MoeModel(hidden=64, width=32)
        compiled = self.compile("cpu-neon", model.tensors(), model.metadata())
        inputs = {"x": self.normal(1, model.hidden)}
        done, _ = emulator.replay(compiled, {}, inputs, emulator.WITHOUT_DOT_PRODUCT)
        self.assertEqual(done.returncode, 1)
        self.assertIn("needs a CPU with dotprod", done.stderr)
