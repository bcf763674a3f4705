"""Brings a call into the form that triton_kernels or DeepGEMM starts from, in no
more launches than vLLM spends on that."""

import torch
import triton
import triton.language as tl

from bench.peers.torch_device import DeviceCall
from bench.peers.triton_steps import fp8_scales, swiglu

_ELEMENTS_PER_BLOCK = 1024
_TOKENS_PER_BLOCK = 32
_PAIRS_PER_BLOCK = 128


@triton.jit(do_not_specialize=["tokens"])
def _mark(ids, bits, counts, tokens, SLOTS: tl.constexpr):
    token, word = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1)
    marks = tl.zeros((32,), tl.int32)
    for slot in tl.static_range(SLOTS):
        expert = tl.load(ids + token * SLOTS + slot, token < tokens, 0)
        marks |= tl.where(expert // 32 == word, 1 << expert % 32, 0)
    at = bits + word * tokens + token
    tl.store(at, marks.to(tl.uint32, bitcast=True), token < tokens)
    tl.store(counts + word * 32 + token, 0, token < 32)


@triton.jit(do_not_specialize=["pairs"])
def _rank(ids, counts, ranks, pairs):
    pair = tl.program_id(0) * 128 + tl.arange(0, 128)
    expert = tl.load(ids + pair, pair < pairs, 0)
    rank = tl.atomic_add(counts + expert, 1, pair < pairs, sem="relaxed")
    tl.store(ranks + pair, rank, pair < pairs)


@triton.jit(do_not_specialize=["pairs"])
def _place(ids, counts, ranks, ends, pairs, BINS: tl.constexpr, HEIGHT: tl.constexpr):
    count = tl.load(counts + tl.arange(0, BINS))
    padded = tl.cdiv(count, HEIGHT) * HEIGHT
    starts = tl.cumsum(padded, 0) - padded
    if tl.program_id(0) == 0:
        tl.store(ends + tl.arange(0, BINS), starts + count)
    pair = tl.program_id(0) * 128 + tl.arange(0, 128)
    start = tl.gather(starts, tl.load(ids + pair, pair < pairs, 0), 0)
    tl.store(ranks + pair, start + tl.load(ranks + pair, pair < pairs), pair < pairs)


@triton.jit(do_not_specialize=["rows"])
def _spread(
    source,
    result,
    scales,
    positions,
    rows,
    WIDTH: tl.constexpr,
    GATED: tl.constexpr,
    COPIES: tl.constexpr,
):
    item = tl.program_id(0).to(tl.int64)
    group = tl.program_id(1) * 8 + tl.arange(0, 8)
    column = group[:, None] * 128 + tl.arange(0, 128)[None, :]
    inside = column < WIDTH
    if GATED:
        at = source + tl.load(positions + item).to(tl.int64) * 2 * WIDTH + column
        values = swiglu(tl.load(at, inside, 0.0), tl.load(at + WIDTH, inside, 0.0))
    else:
        values = tl.load(source + item * WIDTH + column, inside, 0.0).to(tl.float32)
    if scales is not None:
        scale = fp8_scales(values)
        values = values * (1 / scale)[:, None]
    rounded = values.to(result.dtype.element_ty)
    for copy in tl.static_range(COPIES):
        row = tl.load(positions + item * COPIES + copy).to(tl.int64)
        tl.store(result + row * WIDTH + column, rounded, inside)
        if scales is not None:
            tl.store(scales + group * rows + row, scale, group * 128 < WIDTH)


@triton.jit(do_not_specialize=["groups", "pairs"])
def _stage_call(x, ids, factors, codes, scales, new_ids, new_factors, groups, pairs):
    group = tl.program_id(0).to(tl.int64) * 8 + tl.arange(0, 8)
    index = group[:, None] * 128 + tl.arange(0, 128)[None, :]
    inside = group[:, None] < groups
    values = tl.load(x + index, inside, 0.0).to(tl.float32)
    scale = fp8_scales(values)
    tl.store(scales + group, scale, group < groups)
    tl.store(codes + index, (values * (1 / scale)[:, None]).to(tl.float8e4nv), inside)
    pair = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(new_ids + pair, tl.load(ids + pair, pair < pairs), pair < pairs)
    tl.store(new_factors + pair, tl.load(factors + pair, pair < pairs), pair < pairs)


def mark_experts(ids: torch.Tensor, experts: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A row of bits for each token, and a counter at zero for each bit."""
    (tokens, slots), words = ids.shape, triton.cdiv(experts, 32)
    bits = ids.new_empty(words, tokens, dtype=torch.uint32)
    counts = ids.new_empty(32 * words)
    grid = (triton.cdiv(tokens, _TOKENS_PER_BLOCK), words)
    _mark[grid](ids, bits, counts, tokens, slots, num_warps=1)
    return bits.T, counts


def place_pairs(
    ids: torch.Tensor, experts: int, height: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each pair's row, and where each expert's rows end. They start at a multiple
    of `height`."""
    pairs, bins = ids.numel(), triton.next_power_of_2(experts)
    counts, ends = ids.new_zeros(bins), ids.new_empty(bins)
    positions = torch.empty_like(ids)
    grid = (triton.cdiv(pairs, _PAIRS_PER_BLOCK),)
    _rank[grid](ids, counts, positions, pairs)
    _place[grid](ids, counts, positions, ends, pairs, bins, height)
    return positions, ends[:experts]


def spread(
    source: torch.Tensor,
    result: torch.Tensor,
    scales: torch.Tensor | None,
    positions: torch.Tensor,
) -> None:
    """Writes the rows at `positions`: the SwiGLU of the same rows if `source` is
    twice as wide, and else copies of its tokens. `scales` are column-major."""
    rows, width = result.shape
    gated = source.shape[1] != width
    copies = 1 if gated else positions.shape[1]
    grid = (positions.numel() // copies, triton.cdiv(width, _ELEMENTS_PER_BLOCK))
    _spread[grid](source, result, scales, positions, rows, width, gated, copies)


def stage_call(call: DeviceCall, *targets: torch.Tensor) -> None:
    """`targets` get x in FP8, its scales, the ids and the route weights."""
    elements, pairs = call.x.numel(), call.ids.numel()
    blocks = max(
        triton.cdiv(elements, _ELEMENTS_PER_BLOCK), triton.cdiv(pairs, _PAIRS_PER_BLOCK)
    )
    sources = (call.x, call.ids, call.route_weights)
    _stage_call[(blocks,)](*sources, *targets, elements // 128, pairs)
