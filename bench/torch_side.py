"""Runs bf16 experts through PyTorch: sort, gather, two grouped_mm, the activation
between them, and the weighted sum."""

from contextlib import ExitStack
from itertools import cycle

import torch

from machine import Setup
from moec_testing.formats import Bytes
from timing import Measurement, median_seconds
from torch_device import DeviceCall, Layer, TorchDevice
from triton_steps import stage, sum_slots
from workload import Activations, Call, Experts, Weights


def _grouped_mm(
    rows: torch.Tensor, weights: torch.Tensor, ends: torch.Tensor
) -> torch.Tensor:
    return torch._grouped_mm(rows, weights.transpose(1, 2), offs=ends)


class TorchExperts:
    def __init__(
        self, setup: Setup, experts: Experts, weights: Weights, cleanup: ExitStack
    ) -> None:
        self._device = TorchDevice(setup.on_gpu, cleanup)
        self._model = experts.model
        self._layers = self._device.upload_layers(experts, weights, cleanup)

    def measure(self, calls: list[Call]) -> Measurement:
        model, device = self._model, self._device
        uploaded = [device.upload_call(call) for call in calls]
        where = uploaded[0].x.device
        experts = torch.arange(model.experts, dtype=torch.int32, device=where)
        rows = torch.arange(calls[0].ids.size, device=where)
        token_of_pair = rows // model.used

        def run(layer: Layer, call: DeviceCall) -> None:
            ids, order = call.ids.flatten().sort()
            ends = torch.searchsorted(ids, experts, right=True, out_int32=True)
            positions = torch.empty_like(order).scatter_(0, order, rows)
            gathered = call.x.index_select(0, token_of_pair[order])
            inner = _grouped_mm(gathered, layer.gate_up.values, ends)
            hidden = inner.new_empty(len(inner), model.width)
            stage(inner, hidden)
            products = _grouped_mm(hidden, layer.down.values, ends)
            sum_slots(products, call.y, positions, call.route_weights)

        def enqueue() -> None:
            for layer, call in zip(cycle(self._layers), uploaded):
                run(layer, call)

        replay = device.capture(enqueue)
        uploaded[-1].y.fill_(torch.nan)
        seconds = median_seconds(replay, device.wait)
        return Measurement(seconds / len(calls), device.download(uploaded[-1].y))


def time_grouped_mm(
    setup: Setup, x: Activations, weights: Bytes, transposed: bool
) -> Measurement:
    """`x` is [experts, rows, K], and `weights` are bf16 [experts, N, K]. If
    `transposed`, they lie on the device as [experts, K, N]."""
    with ExitStack() as cleanup:
        device = TorchDevice(setup.on_gpu, cleanup)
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
