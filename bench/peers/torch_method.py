"""Times a peer that is a few calls on PyTorch's tensors, its sort among them."""

import importlib
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle
from typing import Any

import torch
from torch.nn.functional import pad

from bench.kernels.machine import Setup
from bench.kernels.timing import Measurement, median_seconds
from bench.kernels.workers import Steps
from bench.kernels.workload import MXFP4, Call, Experts
from bench.peers.catalog import PEERS
from bench.peers.torch_device import DeviceCall, Layer, Matrices, TorchDevice


class Method(ABC):
    MXFP4_ALIGNMENT = (1, 1)
    """Of the hidden size and the width. vLLM pads gpt-oss's to these with zeros."""

    def __init__(self, setup: Setup, experts: Experts, most_tokens: int) -> None:
        self.format, self.model = experts.format, experts.model
        if self.format == MXFP4:
            hidden, width = self.MXFP4_ALIGNMENT
            self.model = replace(
                self.model,
                hidden=self.model.hidden + -self.model.hidden % hidden,
                width=self.model.width + -self.model.width % width,
            )

    def prepare(self, layer: Layer) -> Any:
        """Puts the weights in the peer's layout, which is not timed."""
        return layer

    @abstractmethod
    def run(self, prepared: Any, call: DeviceCall) -> None:
        """Enqueues all that leads from x and the routing to y."""


def find_method(peer: str) -> Any:
    module, name = PEERS[peer].method.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)


def _pad_mxfp4(layer: Layer, hidden: int, width: int) -> Layer:
    def padded(matrices: Matrices, parts: int, rows: int, columns: int) -> Matrices:
        def grow(data: torch.Tensor, row_bytes: int) -> torch.Tensor:
            data = data.unflatten(1, (parts, -1))
            more = (0, row_bytes - data.shape[3], 0, rows - data.shape[2])
            return pad(data, more).flatten(1, 2)

        groups = columns // MXFP4.block_size
        return Matrices(
            grow(matrices.values, columns // 2), grow(matrices.scales, groups)
        )

    return Layer(
        padded(layer.gate_up, 2, width, hidden), padded(layer.down, 1, hidden, width)
    )


class MethodExperts:
    def __init__(
        self,
        method: Method,
        device: TorchDevice,
        layers: list[Layer],
        cleanup: ExitStack,
    ) -> None:
        self._method, self._device = method, device
        if method.format == MXFP4:
            sizes = method.model.hidden, method.model.width
            layers = [_pad_mxfp4(layer, *sizes) for layer in layers]
        self.layers = [method.prepare(layer) for layer in layers]
        cleanup.callback(self.layers.clear)

    def measure(self, calls: list[Call]) -> Measurement:
        device, hidden = self._device, calls[0].x.shape[1]
        uploaded = [device.upload_call(c, self._method.model.hidden) for c in calls]

        def enqueue() -> None:
            for layer, call in zip(cycle(self.layers), uploaded):
                self._method.run(layer, call)

        replay = device.capture(enqueue)
        uploaded[-1].y.fill_(torch.nan)
        seconds = median_seconds(replay, device.wait) / len(calls)
        return Measurement(seconds, device.download(uploaded[-1].y)[:, :hidden])


def rehearse(
    setup: Setup, steps: Steps, peer: str, experts: Experts, counts: list[int]
) -> None:
    """Makes a peer compile its kernels into its cache on disk. The calls go into a
    graph that never runs, so another process can be timing the device meanwhile."""
    make = find_method(peer)
    with ExitStack() as cleanup:
        with steps.turn():
            device = TorchDevice(setup.on_cuda, cleanup)
            method = make(setup, experts, max(counts))
            side = MethodExperts(method, device, [device.zero_layer(experts)], cleanup)
            device.wait()

        def enqueue() -> None:
            model = method.model
            for tokens in counts:
                x = device.empty(tokens, model.hidden, dtype=torch.bfloat16)
                ids = device.empty(tokens, model.used, dtype=torch.int32)
                factors = device.empty(tokens, model.used, dtype=torch.float32)
                method.run(side.layers[0], DeviceCall(x, ids, factors, x))

        device.record(enqueue)
