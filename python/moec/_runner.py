"""Checks a bound layer's operands, and launches it. Knows no array library."""

import secrets
import weakref
from collections.abc import Sequence
from ctypes import byref, c_void_p
from typing import Any

from . import _native
from ._binding import Bound
from ._context import Context
from ._devices import Device
from ._native import Error, TensorInfo
from ._views import DTYPE_NAMES, View

RUNNERS: "weakref.WeakValueDictionary[int, Runner]" = weakref.WeakValueDictionary()
"""By key, since a torch op cannot take a Python object."""


def shape_at(port: TensorInfo, tokens: int) -> tuple[int, ...]:
    return (tokens, *port.shape[1:]) if port.shape[0] < 0 else port.shape


def _check(port: TensorInfo, given: View, tokens: int, device: Device) -> int:
    """Returns the address, if the array is what the kernels take it for."""
    dtype, shape = DTYPE_NAMES[port.type], shape_at(port, tokens)
    if given.dtype != dtype or given.shape != shape:
        raise Error(
            f"{port.name} must be {dtype} {list(shape)}, "
            f"but is {given.dtype} {list(given.shape)}"
        )
    if given.device != device:
        raise Error(f"{port.name} must be on {device}, but is on {given.device}")
    if not given.is_dense:
        raise Error(f"{port.name} is not contiguous")
    return given.address


class Runner:
    def __init__(self, context: Context, index: int, bound: Bound) -> None:
        self.context = context
        self._handle, self._weight_owners = bound
        self.inputs = _native.list_tensors(context.artifact, index, _native.INPUT)
        self.outputs = _native.list_tensors(context.artifact, index, _native.OUTPUT)
        weights = _native.list_tensors(context.artifact, index, _native.WEIGHT)
        self.offloads = any(weight.offloaded for weight in weights)
        # A saved graph holds the key, and must not find another process's layer.
        self.key = secrets.randbits(62)
        RUNNERS[self.key] = self

        per_token = (i for i, port in enumerate(self.inputs) if port.shape[0] < 0)
        self._counted_input = next(per_token, None)
        self._input_pointers: Any = (c_void_p * len(self.inputs))()
        self._output_pointers: Any = (c_void_p * len(self.outputs))()
        self._arguments = _native.RunArgs(
            inputs=self._input_pointers,
            input_count=len(self.inputs),
            outputs=self._output_pointers,
            output_count=len(self.outputs),
        )

    def count_tokens(self, inputs: Sequence[Any]) -> int:
        if len(inputs) != len(self.inputs):
            names = ", ".join([port.name for port in self.inputs])
            raise Error(f"the layer takes {names}, but got {len(inputs)} inputs")
        if self._counted_input is None:
            return 1
        shape = inputs[self._counted_input].shape
        tokens: int = shape[0] if shape else 1
        return tokens

    def addresses(
        self, ports: Sequence[TensorInfo], views: Sequence[View], tokens: int
    ) -> list[int]:
        if len(views) != len(ports):
            names = ", ".join(port.name for port in ports)
            raise Error(f"the layer gives {names}, but got {len(views)} outputs")
        device = self.context.device
        return [_check(port, views[i], tokens, device) for i, port in enumerate(ports)]

    def run(self, inputs: Sequence[View], outputs: Sequence[View], stream: int) -> None:
        tokens = self.count_tokens(inputs)
        sources = self.addresses(self.inputs, inputs, tokens)
        results = self.addresses(self.outputs, outputs, tokens)
        self.launch(tokens, sources, results, stream)

    def launch(
        self,
        tokens: int,
        inputs: Sequence[int],
        outputs: Sequence[int],
        stream: int = 0,
        workspace: tuple[int, int] | None = None,
    ) -> None:
        """`workspace` is an address and a size, by default the context's."""
        arguments = self._arguments
        with self.context.lock:
            self._input_pointers[:] = inputs
            self._output_pointers[:] = outputs
            # A count beyond 32 bits must not wrap around to one that is allowed.
            arguments.tokens = min(tokens, 0xFFFFFFFF)
            arguments.stream = stream
            workspace = workspace or self.context.shared_workspace(tokens)
            arguments.workspace, arguments.workspace_bytes = workspace
            _native.call("layer_run", self._handle, byref(arguments))
