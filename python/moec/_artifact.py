"""Compiled layers, without their weights."""

import os
from collections.abc import Mapping
from typing import Any

from . import _native
from ._binding import bind_arrays, bind_model
from ._context import Context, parse_cache_size, workspace_bytes
from ._devices import HOST, Device, parse_device
from ._layer import Layer
from ._native import Error, Handle, TensorInfo
from ._runner import Runner
from ._views import view

_UINT32_LIMIT = 1 << 32


class Artifact:
    """What `moec.compile` and `moec.load` return. Only `bind` needs a device."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._contexts: dict[tuple[Device, int, tuple[int, float], bool], Context] = {}
        info = _native.query(_native.ArtifactInfo, "artifact_describe", handle)
        self.architecture: str = info.architecture.decode()
        self.targets: tuple[str, ...] = tuple(info.target.decode().split(","))
        self.max_tokens: int = info.max_tokens
        self.layers: tuple[int, ...] = tuple(info.layers[: info.layer_count])
        """The blocks' indices in the model."""

    def weights(self, layer: int | None = None) -> tuple[TensorInfo, ...]:
        """The arrays that `bind` needs."""
        infos = _native.list_tensors(self._handle, self._index(layer), _native.WEIGHT)
        return tuple(dict.fromkeys(infos))

    def workspace_bytes(self, tokens: int) -> int:
        """Enough for every layer and every batch of up to `tokens`."""
        if not 0 <= tokens <= self.max_tokens:
            raise Error(f"tokens must be from 0 to {self.max_tokens}, but is {tokens}")
        return workspace_bytes(self._handle, tokens)

    def bind(
        self,
        weights: str | os.PathLike[str] | Mapping[str, Any],
        layer: int | None = None,
        *,
        device: object = None,
        threads: int = 0,
        expert_cache: int | str = 0,
        gpu_only: bool = False,
    ) -> Layer:
        """Makes a layer that can run.

        `weights` is the model's path, or its arrays by name. A GPU packs a copy of
        them. The CPU may read them in place for as long as the layer lives.
        `device` is "cpu", "cuda:1" or a `torch.device`; by default it is the GPU
        that holds the arrays, else the best device that the artifact suits.
        `threads` is for the CPU, and 0 means one for each core.
        `expert_cache` is what a GPU keeps of offloaded experts, in bytes or as
        "25%". Layers that are bound with the same options share one cache.
        With `gpu_only` the CPU computes none of its misses.
        """
        index = self._index(layer)
        if not 0 <= threads < _UINT32_LIMIT:
            raise Error(f"threads must be 0 or a number of threads, but is {threads}")
        place = parse_device(device)
        if device is None and isinstance(weights, Mapping):
            names = (info.name for info in self.weights(index))
            devices = (view(weights[name]).device for name in names if name in weights)
            place = next((found for found in devices if found != HOST), place)
        cache_size = parse_cache_size(expert_cache)
        context = self._context(place, threads, cache_size, gpu_only)
        with context.lock:
            if isinstance(weights, Mapping):
                bound = bind_arrays(context, index, weights)
            else:
                bound = bind_model(context, index, weights)
        return Layer(Runner(context, index, bound))

    def _context(
        self,
        device: Device,
        threads: int,
        cache_size: tuple[int, float] = (0, 0),
        gpu_only: bool = False,
    ) -> Context:
        options = (device, threads, cache_size, gpu_only)
        if options not in self._contexts:
            self._contexts[options] = Context(self._handle, *options)
        return self._contexts[options]

    def _index(self, layer: int | None) -> int:
        if layer is None and len(self.layers) == 1:
            return self.layers[0]
        if layer is None or layer not in self.layers:
            choices = ", ".join(map(str, self.layers))
            raise Error(f"layer must be one of {choices}, but is {layer}")
        return layer


def load(path: str | os.PathLike[str]) -> Artifact:
    """Opens an artifact. It holds executable code: load only those that you trust."""
    return Artifact(_native.create("artifact", "open", _native.encode_path(path)))
