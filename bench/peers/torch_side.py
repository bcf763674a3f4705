"""Runs bf16 experts through PyTorch: sort, gather, two grouped_mm, the activation
between them, and the weighted sum."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from itertools import pairwise

import torch
from torch.profiler import ProfilerActivity, profile

from bench.kernels.machine import Setup
from bench.kernels.timing import Measurement, median_seconds
from bench.kernels.workload import Activations
from bench.peers.torch_device import DeviceCall, Layer, TorchDevice
from bench.peers.torch_method import Method
from bench.peers.triton_steps import stage, sum_slots
from moec_testing.formats import Bytes


def _grouped_mm(
    rows: torch.Tensor, weights: torch.Tensor, ends: torch.Tensor
) -> torch.Tensor:
    return torch._grouped_mm(rows, weights.transpose(1, 2), offs=ends)


@cache
def _count(end: int, device: torch.device, repeats: int = 1) -> torch.Tensor:
    """It is made in the first call, which is not timed."""
    return torch.arange(end, dtype=torch.int32, device=device) // repeats


class GroupedMm(Method):
    def run(self, prepared: Layer, call: DeviceCall) -> None:
        model, pairs, where = self.model, call.ids.numel(), call.x.device
        ids, order = call.ids.flatten().sort()
        experts = _count(model.experts, where)
        ends = torch.searchsorted(ids, experts, right=True, out_int32=True)
        positions = torch.empty_like(ids).scatter_(0, order, _count(pairs, where))
        gathered = call.x.index_select(0, _count(pairs, where, model.used)[order])
        inner = _grouped_mm(gathered, prepared.gate_up.values, ends)
        hidden = inner.new_empty(len(inner), model.width)
        stage(inner, hidden)
        products = _grouped_mm(hidden, prepared.down.values, ends)
        sum_slots(products, call.y, positions, call.route_weights)


def time_kernel(action: Callable[[], object], word: str) -> float:
    """The median microseconds of a kernel that `action` launches many times. It counts
    from the end of the one before, for which it may start early and wait."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        action()
    ends = sorted(
        (event.time_range.end, event.name)
        for event in trace.events()
        if event.name.startswith("moe_")
    )
    spans = (end - last for (last, _), (end, name) in pairwise(ends) if word in name)
    return float(statistics.median(spans))


def time_grouped_mm(
    setup: Setup, x: Activations, weights: Bytes, transposed: bool
) -> Measurement:
    """`x` is [experts, rows, K], and `weights` are bf16 [experts, N, K]. If
    `transposed`, they lie on the device as [experts, K, N]."""
    with ExitStack() as cleanup:
        device = TorchDevice(setup.on_cuda, cleanup)
        rows = device.upload(x).flatten(0, 1).to(torch.bfloat16)
        matrices = device.upload(weights).view(torch.bfloat16)
        if transposed:
            matrices = matrices.transpose(1, 2).contiguous().transpose(1, 2)
        ends = torch.arange(1, len(x) + 1, device=rows.device) * x.shape[1]
        ends = ends.to(torch.int32)
        results = []
        replay = device.capture(
            lambda: results.append(_grouped_mm(rows, matrices, ends))
        )
        seconds = median_seconds(replay, device.wait)
        y = device.download(results[-1]).reshape(*x.shape[:2], -1)
        return Measurement(seconds, y)
