"""A module's experts as a layer, and the op that runs it."""

import weakref
from typing import Any

import torch

from .._cache import compile_cached
from .._devices import parse_device
from .._layer import Layer
from .._native import Error
from ..torch import launch, usable
from . import _originals
from ._graph import ExpertsGraph, parameter_names
from ._ir import UnsupportedError

# Longer batches than the workspace holds run in chunks.
_MAX_TOKENS = 1 << 22
_WORKSPACE_LIMIT = 1 << 30

Signature = tuple[torch.device, int, torch.dtype, torch.dtype]
"""The device, the number of slots, and the types of x and of the route weights."""

_PACKINGS: "weakref.WeakValueDictionary[int, Packing]" = weakref.WeakValueDictionary()


def _bind(module: Any, signature: Signature) -> Layer:
    device, *ports = signature
    if device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"it runs on {device.type}")
    graph = ExpertsGraph(module, *ports)
    try:
        target = parse_device(device).target()
    except Error as error:
        raise UnsupportedError(str(error)) from None
    limit = f"--workspace-limit={_WORKSPACE_LIMIT}"
    artifact = compile_cached(graph.ir, target, _MAX_TOKENS, limit)
    weights = {name: w.to(device).contiguous() for name, w in graph.weights.items()}
    return artifact.bind(weights, device=device, threads=torch.get_num_threads())


class Packing:
    """Holds while the signature and the parameters stay as they are. It has either
    a `key` for the op, or the `reason` why the module cannot be compiled."""

    def __init__(self, module: Any, signature: Signature) -> None:
        self.signature = signature
        self.key: int | None = None
        self.reason = ""
        try:
            _originals.watch(module)
            self._layer = _bind(module, signature)
        except UnsupportedError as error:
            self.reason = str(error)
            _originals.restore(module, signature[0])
        else:
            self.key = self._layer.key
            _PACKINGS[self.key] = self
            _originals.set_aside(module, signature[0])
        self._parameters, self._names = module._parameters, parameter_names(module)
        self._stamp = _originals.stamp(self._parameters, self._names)

    def is_current(self) -> bool:
        return _originals.stamp(self._parameters, self._names) == self._stamp

    def run(
        self, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        """Decoding waits for this code, so it checks only what the signature leaves
        open, and has the layer explain what is wrong."""
        layer, (device, slots, _, _) = self._layer, self.signature
        tokens = x.shape[0]
        if not (
            x.shape == (tokens, layer.inputs[0].shape[1])
            and ids.shape == weights.shape == (tokens, slots)
            and ids.device == weights.device == device
        ):
            return layer(x, ids, weights)
        x, ids, weights = usable(x), usable(ids), usable(weights)
        y = torch.empty_like(x)
        inputs = [x.data_ptr(), ids.data_ptr(), weights.data_ptr()]
        launch(layer, tokens, inputs, [y.data_ptr()], y)
        return y

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copy of the module packs for itself."""
        return type(None), ()


def _run_experts(
    key: int, x: torch.Tensor, ids: torch.Tensor, route_weights: torch.Tensor
) -> torch.Tensor:
    packing = _PACKINGS.get(key)
    if packing is None or not packing.is_current():
        raise Error(
            "the experts' weights may have changed since this graph was compiled; "
            "call moec.transformers.unpack(model) after changing them"
        )
    return packing.run(x, ids, route_weights)


def _new_result(key: int, x: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


_library = torch.library.Library("moec", "FRAGMENT")
_library.define("_experts(SymInt key, Tensor x, Tensor ids, Tensor weights) -> Tensor")
_library.impl("_experts", _run_experts, "CompositeExplicitAutograd")
torch.library.register_fake("moec::_experts", _new_result, lib=_library)
