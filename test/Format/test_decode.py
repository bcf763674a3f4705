"""Decoding gives ggml's bits, on random blocks and on extreme scales."""

import ctypes
import os

import numpy as np

from moec_testing.formats import FORMATS, random_blocks, set_half_scales
from moec_testing.testcase import ToolTest, each

try:
    import gguf
except ImportError:
    gguf = None

EXTREME_HALVES = np.float32([0, 2**-24, 2**-15, 2**-14, 1, 65504, np.inf, np.nan])


def decode_signs(blocks):
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little")
    return blocks[:, :2].copy().view(np.float16) * (bits.astype(np.float32) * 2 - 1)


def decode_two_bits(blocks):
    codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2) & 3).reshape(len(blocks), -1)
    return blocks[:, :2].copy().view(np.float16) * (codes.astype(np.float32) - 1)


def decode_e4m3(codes):
    exponent, fraction = codes.astype(int) >> 3 & 15, codes & 7
    size = np.where(exponent, (8 + fraction) * 2.0 ** (exponent - 10), fraction / 512)
    size[codes & 127 == 127] = np.nan
    return np.where(codes & 128, -size, size).astype(np.float32)


def decode_rotated(blocks, levels):
    width = len(levels).bit_length() - 1
    bits = np.unpackbits(blocks[:, 4:], axis=1, bitorder="little")
    codes = bits.reshape(-1, 32, width) @ (1 << np.arange(width))
    scales = blocks[:, :4].copy().view(np.float16).repeat(16, axis=1)
    index = np.arange(32)
    hadamard = np.array(
        [[(-1) ** int(i & j).bit_count() for j in index] for i in index]
    )
    signs = 1 - 2 * (0x696B4B4A >> index & 1)
    return (np.array(levels)[codes] * scales) @ hadamard * signs / 32**0.5


TQ3 = [-1.996684, -1.291398, -0.740341, -0.247508, 0.230106, 0.725222, 1.277503]
TQ4 = [0.128395, 0.388048, 0.656759, 0.942340, 1.256231, 1.618046, 2.069017, 2.732590]
ROTATED = {"tq3_1s": [*TQ3, 1.988943], "tq4_1s": sorted(TQ4 + [-x for x in TQ4])}
UPSTREAM = {name: form for name, form in FORMATS.items() if name not in ROTATED}
# The gguf package cannot decode these.
DEFINITIONS = {"q1_0": decode_signs, "q2_0": decode_two_bits, "f8_e4m3": decode_e4m3}
LIBGGML_FUNCTIONS = {"f16": "ggml_fp16_to_fp32_row", "bf16": "ggml_bf16_to_fp32_row"}


class Decode(ToolTest):
    def decode(self, form, blocks):
        source, values = self.new_path(".bin"), self.new_path(".npy")
        source.write_bytes(blocks.tobytes())
        self.tool("moe-test-decode", form.name, source, values)
        return np.load(values)

    def make_blocks(self, form):
        """Random bytes, then every extreme scale, then realistic blocks."""
        count = 2**16 // form.block_size
        noise = self.rng.integers(0, 256, (count + 256, form.block_bytes), np.uint8)
        extreme = noise[count:]
        if form.block_size == 1 or form.name in ("mxfp4", "nvfp4"):
            extreme[:, -1 if form.block_size == 1 else 0] = np.arange(256)
        else:
            scales = np.resize([EXTREME_HALVES, -EXTREME_HALVES], 256)
            with np.errstate(over="ignore"):
                set_half_scales(form, extreme, scales)
        return np.concatenate([noise, random_blocks(form, 64, 0.02, self.rng)])

    def assert_decodes(self, form, blocks, expected):
        actual, expected = self.decode(form, blocks), expected.ravel()
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(~np.isnan(actual), numbers)
        self.assert_same_bits(actual[numbers], expected[numbers])

    def test_the_tests_know_every_format(self):
        listed = [line.split() for line in self.tool("moe-test-decode").splitlines()]
        self.assertEqual(
            {name: int(number) for name, number in listed},
            {name: form.ggml_type for name, form in FORMATS.items()},
        )

    @each(list(ROTATED))
    def test_rotated(self, name):
        blocks = random_blocks(FORMATS[name], 1024, 1, self.rng)
        expected = decode_rotated(blocks, ROTATED[name]).ravel()
        np.testing.assert_allclose(
            self.decode(FORMATS[name], blocks), expected, atol=3e-6
        )

    @each(UPSTREAM)
    def test_against_python(self, form):
        if gguf is None and form.name not in DEFINITIONS:
            self.skipTest("the gguf package is not installed")
        blocks = self.make_blocks(form)
        with np.errstate(all="ignore"):
            if form.name in DEFINITIONS:
                expected = DEFINITIONS[form.name](blocks)
            else:
                kind = gguf.GGMLQuantizationType(form.ggml_type)
                expected = gguf.dequantize(blocks, kind)
        self.assert_decodes(form, blocks, expected)

    @each({name: form for name, form in UPSTREAM.items() if name != "f32"})
    def test_against_libggml(self, form):
        if "MOE_GGML_LIBRARY" not in os.environ:
            self.skipTest("the build has no llama.cpp")
        library = ctypes.CDLL(os.environ["MOE_GGML_LIBRARY"])
        default = f"dequantize_row_{form.name.replace('_k', '_K')}"
        function = getattr(library, LIBGGML_FUNCTIONS.get(form.name, default), None)
        if function is None:
            self.skipTest("this libggml is older than the format")
        blocks = self.make_blocks(form)
        expected = np.empty(len(blocks) * form.block_size, np.float32)
        function(blocks.ctypes, expected.ctypes, ctypes.c_int64(expected.size))
        self.assert_decodes(form, blocks, expected)

    @each(FORMATS)
    def test_random_weights_have_the_asked_size(self, form):
        blocks = random_blocks(form, 2**15 // form.block_size, 0.05, self.rng)
        values = self.decode(form, blocks)
        self.assertAlmostEqual(values.std(), 0.05, delta=0.01)
        self.assertAlmostEqual(values.mean(), 0, delta=0.005)
