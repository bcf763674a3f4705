"""Hugging Face folders in each layout and format, against numpy."""

from functools import partial

import numpy as np

from moec_testing import settings
from moec_testing.checkpoint_formats import (
    ActOrder,
    Floats,
    Fp8,
    Int4,
    Int8,
    Mxfp4,
    Nvfp4,
    PackedInt4,
    RowFp8,
)
from moec_testing.checkpoints import BLOCK, Checkpoint
from moec_testing.execution import (
    FEW_KERNELS,
    FLOAT_TOLERANCE,
    QUANTIZED_TOLERANCE,
    ExecutionTest,
    take,
)
from moec_testing.safetensors_writer import Stored
from moec_testing.testcase import each

gpt_oss = partial(Checkpoint, model_type="gpt_oss", hidden=160, width=96)

MODELS = {
    "bf16": partial(Checkpoint, Floats("BF16")),
    "f16 fused": partial(Checkpoint, Floats("F16"), fused=True),
    "bf16 transposed": partial(gpt_oss, Floats("BF16")),
    "f32 transposed": partial(gpt_oss, Floats("F32")),
    "mxfp4": partial(gpt_oss, Mxfp4()),
    "fp8": partial(Checkpoint, Fp8(), hidden=384, width=256),
    "fp8 fused": partial(Checkpoint, Fp8(scales="BF16"), fused=True),
    "fp8 short blocks": partial(Checkpoint, Fp8(), hidden=288, width=160),
    "fp8 powers of two": partial(Checkpoint, Fp8((1, 32), "F8_E8M0")),
    "fp8 one scale": partial(Checkpoint, Fp8(None)),
    "gptq": partial(Checkpoint, Int4("gptq"), hidden=384, width=256),
    "gptq whole rows": partial(Checkpoint, Int4("gptq", -1)),
    "gptq short groups": partial(Checkpoint, Int4("gptq"), hidden=288, width=160),
    "gptq v2": partial(Checkpoint, Int4("gptq_v2", 32, "BF16")),
    "act-order": partial(Checkpoint, ActOrder(Int4()), hidden=288, width=160),
    "act-order of each matrix": partial(Checkpoint, ActOrder(Int4(group=32), False)),
    "act-order of 8 bits": partial(Checkpoint, ActOrder(Int8("gptq", 32))),
    "compressed act-order": partial(Checkpoint, ActOrder(PackedInt4(32, False))),
    "awq": partial(Checkpoint, Int4("awq", 128, "BF16"), hidden=384, width=256),
    "awq groups of 64": partial(Checkpoint, Int4("awq", 64), width=192),
    "compressed fp8": partial(Checkpoint, RowFp8()),
    "compressed int4": partial(Checkpoint, PackedInt4(32)),
    "compressed int4 with zeros": partial(Checkpoint, PackedInt4(symmetric=False)),
    "int8": partial(Checkpoint, Int8()),
    "nvfp4": partial(Checkpoint, Nvfp4()),
}


# What the readers gather those into.
BLOCK_FORMATS = {
    "e4m3_g32": Fp8((1, 32), "F8_E8M0"),
    "e4m3_g128": RowFp8(),
    "e4m3_b128": Fp8(),
    "int4_g32_f16": Int4("gptq", 32),
    "int4_g128_f16": Int4("gptq"),
    "int4_g32_bf16": Int4("awq", 32, "BF16"),
    "int4_g128_bf16": Int4("awq", 128, "BF16"),
    "int8_g32": Int8(group=32),
    "int8_g128": Int8(),
}


class Checkpoints(ExecutionTest):
    def compare(self, actual, expected, tolerance):
        np.testing.assert_array_equal(actual["ids"], expected["ids"])
        self.assert_close(actual["y"], expected["y"], tolerance)

    @each(MODELS)
    def test_format(self, make):
        model = make()
        inputs = {"x": self.normal(200, model.hidden)}
        expected = model.forward(inputs["x"])
        compiled = self.compile(model.write(self.new_path(""), shards=2), 200)
        # The reference's error is so small only if gathering loses nothing.
        self.compare(compiled.reference(inputs), expected, 1e-6)
        tolerance = (
            FLOAT_TOLERANCE
            if isinstance(model.storage, Floats)
            else QUANTIZED_TOLERANCE
        )
        for tokens in map(slice, (1, 3, 200)):
            actual = compiled.run(take(inputs, tokens))
            self.compare(actual, take(expected, tokens), tolerance)

    @each(list(BLOCK_FORMATS))
    def test_block_format(self, name):
        """Few kernels and tokens, so that the executor can afford all formats."""
        model = Checkpoint(BLOCK_FORMATS[name])
        compiled = self.compile(
            model.write(self.new_path("")), 20, *FEW_KERNELS, external=True
        )
        self.assertIn(
            name, [weight["type"] for weight in compiled.inspect()["weights"]]
        )
        compiled.check(self.routed_inputs(model, self.random_ids(model, 20)), [2])

    def test_blocks_of_fp8_serve_a_graph_that_asks_for_rows(self):
        """As those do that 0.1.0 imported."""
        model = Checkpoint(Fp8())
        folder, inputs = (
            model.write(self.new_path("")),
            {"x": self.normal(3, model.hidden)},
        )
        graph = self.tool("moe-import", folder)
        self.assertIn("e4m3_b128", graph)
        graph = graph.replace("e4m3_b128", "e4m3_g128")
        compiled = self.compile(graph, 3, weights=folder)
        expected = model.forward(inputs["x"])
        self.compare(compiled.reference(inputs), expected, 1e-6)
        self.compare(compiled.run(inputs), expected, QUANTIZED_TOLERANCE)

    @each(["e4m3_b128", "int4_g32_bf16"])
    def test_scales_far_from_one(self, name):
        """Up's are 2^70 times as large, and down's undo that."""
        model = Checkpoint(BLOCK_FORMATS[name])
        for part, exponent in (("up", 70), ("down", -70)):
            for expert in range(model.experts):
                leaf = "weight_scale_inv" if name.startswith("e4m3") else "scales"
                key = f"{BLOCK}experts.{expert}.{part}_proj.{leaf}"
                stored = model.tensors[key]
                # F32 and BF16 both have their exponent just below the sign.
                size = stored.array.itemsize
                bits = stored.array.view(f"i{size}") + (exponent << (8 * size - 9))
                model.tensors[key] = Stored(stored.dtype, bits.view(stored.array.dtype))
        compiled = self.compile(
            model.write(self.new_path("")), 6, *FEW_KERNELS, external=True
        )
        compiled.check(self.routed_inputs(model, self.random_ids(model, 6)), [2])

    def test_weights_that_load_in_several_pieces(self):
        """Gate and up take 35 MB each, and no piece ends where a row does."""
        model = gpt_oss(Floats("F32"), hidden=1056, width=928, experts=9, used=9)
        inputs = {"x": self.normal(2, model.hidden)}
        actual = self.compile(model.write(self.new_path("")), 2).run(inputs)
        self.compare(actual, model.forward(inputs["x"]), FLOAT_TOLERANCE)

    @each({"one order": (True, 2), "two": (False, 3)})
    def test_gate_and_up_share_a_product_if_they_can(self, case):
        by_input, products = case
        model = Checkpoint(ActOrder(Int4(group=32), by_input))
        text = self.tool("moe-compile", model.write(self.new_path("")), "--emit=fused")
        # The shared expert has as many.
        self.assertEqual(text.count("moe.grouped_matmul"), 2 * products)

    @each({"awq": Int4("awq"), "act-order": ActOrder(Int4(group=32))})
    def test_slices_of_experts_add_up(self, storage):
        model = Checkpoint(storage)
        folder = model.write(self.new_path(""))
        inputs = {"x": self.normal(9, model.hidden)}
        slices = [self.compile(folder, 9, f"--experts={s}") for s in ("0:1", "1:4")]
        total = sum(part.run(inputs)["y"] for part in slices)
        self.assert_close(total, model.forward(inputs["x"])["y"], QUANTIZED_TOLERANCE)

    @each(
        {
            "undeclared": (Int4(), "g_idx", np.int32([0, 1] * 128), "no act-order"),
            "uneven": (ActOrder(Int4()), "g_idx", np.int32([1, 0, 0, 0] * 64), "many"),
            "stray": (ActOrder(Int4()), "g_idx", np.int32([2, -1] * 128), "many"),
            "bias": (Int4(), "bias", np.float16([0] * 127 + [1]), "not zero"),
        }
    )
    def test_refused_at_load(self, case):
        """Only the data shows these."""
        storage, leaf, values, message = case
        tensor = Stored("F16" if leaf == "bias" else "I32", values)
        name = f"experts.3.up_proj.{leaf}"
        model = Checkpoint(storage, used=4)
        model.tensors[BLOCK + name] = tensor
        folder = model.write(self.new_path(""))
        artifact = self.compile(folder, 1).path
        files = ["--input", self.save(self.normal(1, 256)), "--output", "y.npy"]
        self.assert_refuses(f"{name}.*{message}", "moe-ref", folder, *files)
        if settings.compile_only():
            self.skipTest("compiled, and not run")
        self.assert_refuses(
            f"{name}.*{message}", "moe-run", artifact, "--weights", folder, *files
        )
