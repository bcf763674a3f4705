"""What the peers that run in PyTorch share: its tensors and its CUDA graphs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bench.kernels.timing import Action
from bench.kernels.workload import FP8, MXFP4, Activations, Call, Experts, Weights
from moec_testing.formats import Format


@dataclass(frozen=True)
class Matrices:
    values: torch.Tensor
    """[experts, rows, columns]. MXFP4 has two in a byte, the first in the low half."""
    scales: torch.Tensor | None = None
    """Of FP8: one for each 128x128. Of MXFP4: an exponent for each 32 columns."""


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


def unpack_nibbles(data: torch.Tensor) -> torch.Tensor:
    return torch.stack([data & 15, data >> 4], dim=-1)


def _split_blocks(form: Format, data: torch.Tensor) -> Matrices:
    if not form.is_quantized:
        return Matrices(data.view(torch.bfloat16))
    blocks = data.view(*data.shape[:2], -1, form.block_bytes)
    if form == MXFP4:  # In a GGUF, a byte holds columns that are 16 apart.
        halves = unpack_nibbles(blocks[..., 1:]).mT
        codes = halves[..., 0::2] | halves[..., 1::2] << 4
        return Matrices(codes.flatten(2), blocks[..., 0].contiguous())
    codes = blocks[..., 4:].contiguous().flatten(2)
    scales = blocks.view(torch.float32)[:, :: FP8.block_size, :, 0]
    return Matrices(codes.view(torch.float8_e4m3fn), scales.contiguous())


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

    def empty(self, *shape: int, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self._device)

    def upload_call(self, call: Call, hidden: int = 0) -> DeviceCall:
        """Pads x and y with zeros, if they are narrower than `hidden`."""
        x, ids, weights = map(self.upload, (call.x, call.ids, call.route_weights))
        if hidden > x.shape[1]:
            x = torch.nn.functional.pad(x, (0, hidden - x.shape[1]))
        return DeviceCall(x, ids, weights, torch.full_like(x, torch.nan))

    def upload_layers(
        self, experts: Experts, weights: Weights, cleanup: ExitStack
    ) -> list[Layer]:
        def matrices(*parts: str) -> Matrices:
            data = torch.cat([self.upload(weights[part]) for part in parts], dim=1)
            return _split_blocks(experts.format, data)

        layers = [
            Layer(matrices("gate", "up"), matrices("down"))
            for _ in range(experts.copies)
        ]
        cleanup.callback(layers.clear)
        return layers

    def zero_layer(self, experts: Experts) -> Layer:
        form, model = experts.format, experts.model

        def matrices(rows: int, columns: int) -> Matrices:
            size = columns // form.block_size * form.block_bytes
            data = self.empty(model.experts, rows, size, dtype=torch.uint8)
            return _split_blocks(form, data.zero_())

        hidden, width = model.hidden, model.width
        return Layer(matrices(2 * width, hidden), matrices(hidden, width))

    def capture(self, enqueue: Callable[[], None]) -> Action:
        """Runs `enqueue`, which may compile, and returns what replays it."""
        enqueue()
        if not self.on_gpu:
            return enqueue
        self.wait()
        return self.record(enqueue)

    @staticmethod
    def record(enqueue: Callable[[], None]) -> Action:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            enqueue()
        finally:
            graph.capture_end()
        replay: Action = graph.replay
        return replay
