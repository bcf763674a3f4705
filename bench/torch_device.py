"""What the peers that run in PyTorch share: its tensors and its CUDA graphs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from timing import Action
from workload import FP8, Activations, Call, Experts, Weights


@dataclass(frozen=True)
class Matrices:
    values: torch.Tensor
    """[experts, rows, columns]."""
    scales: torch.Tensor | None = None
    """Of FP8: one for each 128x128."""


@dataclass(frozen=True)
class Layer:
    gate_up: Matrices
    down: Matrices


@dataclass(frozen=True)
class DeviceCall:
    x: torch.Tensor
    ids: torch.Tensor
    route_weights: torch.Tensor
    y: torch.Tensor


@cache
def _stream() -> Any:
    """The default stream cannot be captured."""
    return torch.cuda.Stream()


class TorchDevice:
    def __init__(self, on_gpu: bool, cleanup: ExitStack) -> None:
        self.on_gpu = on_gpu
        self._device = torch.device("cuda" if on_gpu else "cpu")
        if on_gpu:
            cleanup.callback(torch.cuda.empty_cache)
            cleanup.enter_context(torch.cuda.stream(_stream()))

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def upload(self, array: NDArray[Any]) -> torch.Tensor:
        if array.dtype == np.uint16:
            return self.upload(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array).to(self._device)

    @staticmethod
    def download(values: torch.Tensor) -> Activations:
        bits: Activations = values.view(torch.int16).cpu().numpy()
        return bits.view(np.uint16)

    def upload_call(self, call: Call) -> DeviceCall:
        x, ids, weights = map(self.upload, (call.x, call.ids, call.route_weights))
        return DeviceCall(x, ids, weights, torch.full_like(x, torch.nan))

    def upload_layers(
        self, experts: Experts, weights: Weights, cleanup: ExitStack
    ) -> list[Layer]:
        def matrices(*parts: str) -> Matrices:
            data = torch.cat([self.upload(weights[part]) for part in parts], dim=1)
            if experts.format != FP8:
                return Matrices(data.view(torch.bfloat16))
            blocks = data.view(*data.shape[:2], -1, FP8.block_bytes)
            codes = blocks[..., 4:].contiguous().flatten(2)
            scales = blocks.view(torch.float32)[:, :: FP8.block_size, :, 0]
            return Matrices(codes.view(torch.float8_e4m3fn), scales.contiguous())

        layers = [
            Layer(matrices("gate", "up"), matrices("down"))
            for _ in range(experts.copies)
        ]
        cleanup.callback(layers.clear)
        return layers

    def capture(self, enqueue: Callable[[], None]) -> Action:
        """Runs `enqueue`, which may compile, and returns what replays it."""
        enqueue()
        if not self.on_gpu:
            return enqueue
        self.wait()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            enqueue()
        finally:
            graph.capture_end()
        replay: Action = graph.replay
        return replay
