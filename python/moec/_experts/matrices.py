"""Gathers a checkpoint's codes and scales, bit for bit, into moec's blocks.

The blocks are those of lib/Format. Tensors are `[experts, rows, ...]`, on any device.
"""

from typing import NamedTuple

import torch

from ..torch import DTYPES
from .ir import UnsupportedError

_FLOATS = {DTYPES[name]: name for name in ("f32", "f16", "bf16")}
_FP8_BLOCKS = "e4m3_b128"


class Matrices(NamedTuple):
    """One projection of every expert."""

    format: str
    columns: int
    data: torch.Tensor
    """Floats, or each row's blocks as bytes."""
    factors: torch.Tensor | None = None
    """`[experts, parts]`: each multiplies an equal run of the rows."""
    bias: torch.Tensor | None = None

    def rows(self, part: slice) -> "Matrices":
        """Their blocks alone, which need not share scales any more."""
        name = "e4m3_g128" if self.format == _FP8_BLOCKS else self.format
        return Matrices(name, self.columns, self.data[:, part])


def float_name(dtype: torch.dtype) -> str:
    if dtype not in _FLOATS:
        raise UnsupportedError(f"it works in {dtype}")
    return _FLOATS[dtype]


def floats(weights: torch.Tensor) -> Matrices:
    return Matrices(float_name(weights.dtype), weights.shape[-1], weights)


def is_column_major(tensor: torch.Tensor) -> bool:
    return (
        tensor.ndim == 3
        and tensor.is_floating_point()
        and not tensor.is_contiguous()
        and tensor.mT.is_contiguous()
    )


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.flatten().contiguous().view(torch.uint8).view(*tensor.shape[:-1], -1)


def split_nibbles(tensor: torch.Tensor) -> torch.Tensor:
    pairs = as_bytes(tensor)
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)


def join_nibbles(codes: torch.Tensor) -> torch.Tensor:
    return codes[..., ::2] | codes[..., 1::2] << 4


def _interleave(blocks: int, *fields: torch.Tensor) -> torch.Tensor:
    """Each field has its bytes for all of a row's blocks."""
    parts = [as_bytes(field).unflatten(-1, (blocks, -1)) for field in fields]
    return torch.cat(parts, -1).flatten(-2)


def _block_size(columns: int, group: int) -> int:
    for size in (128, 32):
        if columns % size == 0 and group % size == 0:
            return size
    raise UnsupportedError(
        f"its rows of {columns} weights, or their groups of {group}, are no "
        "multiples of 32"
    )


def _per_block(field: torch.Tensor, columns: int, group: int) -> torch.Tensor:
    size = _block_size(columns, group)
    return field.repeat_interleave(group // size, -1)[..., : columns // size]


def _scale_values(scales: torch.Tensor) -> torch.Tensor:
    is_exponent = scales.dtype == torch.uint8
    return (scales.view(torch.float8_e8m0fnu) if is_exponent else scales).float()


def fp8(
    codes: torch.Tensor, scales: torch.Tensor, group: int | None = None
) -> Matrices:
    """A scale covers an equal run of rows, and `group` columns or an equal run."""
    if codes.dtype != torch.float8_e4m3fn:
        raise UnsupportedError(f"its weights are {codes.dtype}")
    _, rows, columns = codes.shape
    scales = _scale_values(scales).reshape(*scales.shape, *[1] * (3 - scales.ndim))
    group = group or columns // scales.shape[2]
    if rows % scales.shape[1] or scales.shape[2] != -(-columns // group):
        raise UnsupportedError("its scales do not divide its weights evenly")
    sharing_rows = rows // scales.shape[1]
    scales = scales.repeat_interleave(sharing_rows, 1)
    size = _block_size(columns, group)
    data = _interleave(columns // size, _per_block(scales, columns, group), codes)
    has_blocks = size == 128 and sharing_rows % 128 == 0
    return Matrices(_FP8_BLOCKS if has_blocks else f"e4m3_g{size}", columns, data)


def _fp4(name: str, size: int, pairs: torch.Tensor, scales: torch.Tensor) -> Matrices:
    """A checkpoint pairs neighbours in a byte. ggml pairs a group's two halves."""
    columns = 2 * pairs.shape[-1]
    group = {"mxfp4": 32, "nvfp4": 16}[name]
    if columns % size or scales.shape[-1] * group != columns:
        raise UnsupportedError(
            f"{name} needs rows that are multiples of {size}, in groups of {group}"
        )
    halves = split_nibbles(pairs).unflatten(-1, (-1, 2, group // 2))
    codes = (halves[..., 0, :] | halves[..., 1, :] << 4).flatten(-2)
    return Matrices(name, columns, _interleave(columns // size, scales, codes))


def mxfp4(pairs: torch.Tensor, scales: torch.Tensor) -> Matrices:
    return _fp4("mxfp4", 32, pairs, scales)


def nvfp4(pairs: torch.Tensor, scales: torch.Tensor, factors: torch.Tensor) -> Matrices:
    if scales.dtype != torch.float8_e4m3fn or (as_bytes(scales) >= 0x7F).any():
        raise UnsupportedError("its scales are not all positive numbers in E4M3")
    factors = factors.float().reshape(len(pairs), -1)
    return _fp4("nvfp4", 64, pairs, scales)._replace(factors=factors)


def integers(
    bits: int,
    codes: torch.Tensor,
    scales: torch.Tensor,
    zeros: torch.Tensor | None = None,
) -> Matrices:
    """`codes` are unsigned, with the first in the lowest bits. Without `zeros`, one
    byte for each scale, the middle code is zero."""
    if bits != 4 and (bits != 8 or zeros is not None):
        raise UnsupportedError("its integers have neither 4 bits nor 8 symmetric ones")
    columns = codes.shape[-1] * codes.element_size() * 8 // bits
    group = columns // scales.shape[-1]
    size = _block_size(columns, group)
    scales = _per_block(scales, columns, group)
    if bits == 8:
        data = _interleave(columns // size, scales.float(), codes)
        return Matrices(f"int8_g{size}", columns, data)
    if scales.element_size() != 2:
        raise UnsupportedError(f"its scales are {scales.dtype}")
    if zeros is None:
        zeros = torch.full_like(scales, 8, dtype=torch.int16)
    else:
        zeros = _per_block(zeros, columns, group).short()
    data = _interleave(columns // size, scales, zeros, codes)
    return Matrices(f"int4_g{size}_{float_name(scales.dtype)}", columns, data)
