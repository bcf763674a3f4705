"""Random weights in each of ggml's formats, made without quantising."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Format:
    """Enough of a block's layout to give random bytes a chosen magnitude."""

    name: str
    ggml_type: int
    block_size: int
    block_bytes: int
    scale_at: int = 0
    """Where the scale is. An offset follows it."""
    unit_rms: float = 1.0
    """Of random codes, when the scale is 1."""
    centring_offset: float = 0.0
    """The offset that makes their mean zero."""

    @property
    def is_quantized(self) -> bool:
        return self.name not in ("f32", "f16", "bf16")


FORMATS = {
    entry.name: entry
    for entry in (
        Format("f32", 0, 1, 4),
        Format("f16", 1, 1, 2),
        Format("bf16", 30, 1, 2),
        Format("q4_0", 2, 32, 18, 0, 4.6),
        Format("q4_1", 3, 32, 20, 0, 4.6, -7.5),
        Format("q5_0", 6, 32, 22, 0, 9.2),
        Format("q5_1", 7, 32, 24, 0, 9.2, -15.5),
        Format("q8_0", 8, 32, 34, 0, 74),
        Format("q2_k", 10, 256, 84, 80, 14, 1.5),
        Format("q3_k", 11, 256, 110, 108, 43),
        Format("q4_k", 12, 256, 144, 0, 258, 7.5),
        Format("q5_k", 13, 256, 176, 0, 527, 15.5),
        Format("q6_k", 14, 256, 210, 208, 1366),
        Format("iq4_nl", 20, 32, 18, 0, 67),
        Format("iq4_xs", 23, 256, 136, 0, 1245),
        Format("iq1_s", 19, 256, 50, 0, 7.3),
        Format("iq1_m", 29, 256, 56, 48, 7.3),
        Format("iq2_xxs", 16, 256, 66, 0, 54),
        Format("iq2_xs", 17, 256, 74, 0, 56),
        Format("iq2_s", 22, 256, 82, 0, 57),
        Format("iq3_xxs", 18, 256, 98, 0, 151),
        Format("iq3_s", 21, 256, 110, 0, 145),
        Format("tq1_0", 34, 256, 54, 52, 0.82),
        Format("tq2_0", 35, 256, 66, 64, 1.2),
        Format("q1_0", 41, 128, 18, 0, 1.0),
        Format("q2_0", 42, 64, 18, 0, 1.2),
        Format("mxfp4", 39, 32, 17, 0, 5.9),
        Format("nvfp4", 40, 64, 36, 0, 2.9),
        Format("f8_e4m3", 43, 1, 1),
        Format("tq3_1s", 45, 32, 16, 0, 1.25),
        Format("tq4_1s", 46, 32, 20, 0, 1.47),
    )
}


def encode_floats(values: NDArray[np.floating], name: str) -> Bytes:
    """A row of bytes for each value."""
    column = np.ascontiguousarray(values, "<f4").reshape(-1, 1)
    if name == "bf16":
        rounded = (column.view(np.uint32) + 0x8000) >> 16
        return rounded.astype(np.uint16).view(np.uint8)
    if name == "f8_e4m3":
        # An f16 of 1/256 of the value has E4M3's fields, and a spare bit.
        half = (np.abs(column).clip(0, 448) / 256).astype(np.float16).view(np.uint16)
        return np.asarray((half + 64) >> 7 | (column < 0) << 7, np.uint8)
    return column.astype({"f32": "<f4", "f16": "<f2"}[name]).view(np.uint8)


def set_half_scales(form: Format, blocks: Bytes, scales: NDArray[np.floating]) -> None:
    """For every format with an f16 scale."""
    at = form.scale_at
    halves = encode_floats(scales, "f16")
    if form.name == "iq1_m":
        nibbles = halves.view(np.uint16) >> np.arange(0, 16, 4) & 15
        blocks[:, at + 1 :: 2] = blocks[:, at + 1 :: 2] & 15 | nibbles << 4
        return
    blocks[:, at : at + 2] = halves
    if form.name.endswith("_1s"):
        blocks[:, 2:4] = encode_floats(scales * 0.9, "f16")
    if form.centring_offset:
        blocks[:, at + 2 : at + 4] = encode_floats(scales * form.centring_offset, "f16")


def random_blocks(
    form: Format, count: int, rms: float, rng: np.random.Generator
) -> Bytes:
    """A row of bytes for each block. The values have a mean near zero."""
    if form.block_size == 1:
        return encode_floats(rms * rng.standard_normal(count, np.float32), form.name)

    blocks = rng.integers(0, 256, (count, form.block_bytes), np.uint8)
    scales = rng.uniform(0.5, 1.5, (count, 4)) * rms / form.unit_rms
    if form.name == "mxfp4":
        blocks[:, 0] = np.round(np.log2(scales[:, 0])) + 128
    elif form.name == "nvfp4":
        blocks[:, :4] = encode_floats(scales, "f8_e4m3").reshape(count, 4)
    else:
        signs = 1 if form.centring_offset else rng.choice([-1, 1], count)
        set_half_scales(form, blocks, scales[:, 0] * signs)
    return blocks
