"""The steps between the peers' GEMMs, as one Triton kernel each, so that no peer
pays for unfused PyTorch ops."""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

Launch = Callable[[Any, int, dict[str, Any]], None]
"""Takes a kernel, the number of its blocks, and its arguments."""

_ELEMENTS_PER_BLOCK = 1024


def launch_now(kernel: Any, blocks: int, arguments: dict[str, Any]) -> None:
    kernel[(blocks,)](**arguments)


def compile_only(kernel: Any, blocks: int, arguments: dict[str, Any]) -> None:
    kernel.warmup(grid=(blocks,), **arguments)


@triton.jit
def swiglu(gate, up):
    gate = gate.to(tl.float32)
    return gate * tl.sigmoid(gate) * up.to(tl.float32)


@triton.jit
def interleaved_swiglu(tile):
    gate, up = tl.split(tl.reshape(tile, (tile.shape[0], tile.shape[1] // 2, 2)))
    return swiglu(gate, up)


@triton.jit
def fp8_scales(groups):
    return tl.maximum(tl.max(tl.abs(groups), 1), 1e-10) / 448


@triton.jit
def _stage(source, result, scales, count, WIDTH: tl.constexpr, GATED: tl.constexpr):
    group = tl.program_id(0).to(tl.int64) * 8 + tl.arange(0, 8)
    index = group[:, None] * 128 + tl.arange(0, 128)[None, :]
    inside = index < count
    if GATED:
        at = source + index + index // WIDTH * WIDTH
        values = swiglu(tl.load(at, inside, 0.0), tl.load(at + WIDTH, inside, 0.0))
    else:
        values = tl.load(source + index, inside, 0.0).to(tl.float32)
    if scales is not None:
        scale = fp8_scales(values)
        tl.store(scales + group, scale, group * 128 < count)
        values = values * (1 / scale)[:, None]
    tl.store(result + index, values.to(result.dtype.element_ty), inside)


@triton.jit
def _sum(rows, y, positions, factors, WIDTH: tl.constexpr, SLOTS: tl.constexpr):
    pieces: tl.constexpr = (WIDTH + 1023) // 1024
    token = (tl.program_id(0) // pieces).to(tl.int64)
    column = tl.program_id(0) % pieces * 1024 + tl.arange(0, 1024)
    inside = column < WIDTH
    total = tl.zeros((1024,), tl.float32)
    for slot in tl.static_range(SLOTS):
        pair = token * SLOTS + slot
        if positions is not None:
            row = rows + tl.load(positions + pair).to(tl.int64) * WIDTH
            values = tl.load(row + column, inside, 0.0).to(tl.float32)
            total += values * tl.load(factors + pair)
        else:
            total += tl.load(rows + pair * WIDTH + column, inside, 0.0).to(tl.float32)
    tl.store(y + token * WIDTH + column, total.to(y.dtype.element_ty), inside)


def stage(
    source: torch.Tensor,
    result: torch.Tensor,
    scales: torch.Tensor | None = None,
    launch: Launch = launch_now,
) -> None:
    """Applies SwiGLU if `source` is twice as wide as `result`. With `scales`, it
    rounds each 128 values to FP8."""
    count, width = result.numel(), result.shape[1]
    tensors = {"source": source, "result": result, "scales": scales, "count": count}
    constants = {"WIDTH": width, "GATED": source.shape[1] != width}
    launch(_stage, triton.cdiv(count, _ELEMENTS_PER_BLOCK), tensors | constants)


def sum_slots(
    rows: torch.Tensor,
    y: torch.Tensor,
    positions: torch.Tensor | None = None,
    factors: torch.Tensor | None = None,
    launch: Launch = launch_now,
) -> None:
    """With `positions`, it gathers sorted rows and weighs them by `factors`."""
    tokens, width = y.shape
    tensors = {"rows": rows, "y": y, "positions": positions, "factors": factors}
    pairs = len(rows) if positions is None else positions.numel()
    constants = {"WIDTH": width, "SLOTS": pairs // tokens}
    launch(_sum, tokens * triton.cdiv(width, _ELEMENTS_PER_BLOCK), tensors | constants)
