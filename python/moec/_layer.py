"""One block's program, bound to its weights."""

import itertools
import weakref
from collections.abc import Sequence
from ctypes import byref, c_void_p
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._binding import Bound
from ._context import Context
from ._devices import HOST, Device
from ._native import Error, Handle, TensorInfo
from ._views import DTYPE_NAMES, View, view

Array = TypeVar("Array")

LAYERS: "weakref.WeakValueDictionary[int, Layer]" = weakref.WeakValueDictionary()
"""By key, since a torch op cannot take a Python object."""

_keys = itertools.count(2)  # torch.compile treats 0 and 1 specially.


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


def _empty(port: TensorInfo, tokens: int) -> NDArray[Any]:
    try:
        return np.empty(shape_at(port, tokens), DTYPE_NAMES[port.type])
    except TypeError:
        raise Error("numpy has no bfloat16 until you import ml_dtypes") from None


class Layer:
    """What `Artifact.bind` returns. Any thread may call it."""

    def __init__(self, context: Context, index: int, bound: Bound) -> None:
        self._context = context
        self._handle, self._weight_owners = bound
        self.inputs = _native.list_tensors(context.artifact, index, _native.INPUT)
        self.outputs = _native.list_tensors(context.artifact, index, _native.OUTPUT)
        self.device = str(context.device)
        self.key = next(_keys)
        """Names the layer in `torch.ops.moec.run`, for as long as it lives."""
        LAYERS[self.key] = self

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

    def __call__(self, *inputs: Array) -> Array:
        """The first output, `y`, for numpy arrays or torch tensors."""
        return self._evaluate(inputs)[0]

    def evaluate(self, *inputs: Array) -> dict[str, Array]:
        """Every output, by name."""
        names = [port.name for port in self.outputs]
        return dict(zip(names, self._evaluate(inputs), strict=True))

    def run(
        self, inputs: Sequence[Any], outputs: Sequence[Any], stream: int = 0
    ) -> None:
        """Fills `outputs`, and copies nothing. Takes the contiguous arrays of any
        library with DLPack, on the layer's device.

        On a GPU it only enqueues on `stream`. The artifact's layers share one
        workspace for these runs, so they must not overlap.
        """
        for port, array in zip(self.outputs, outputs, strict=False):
            if isinstance(array, np.ndarray) and not array.flags.writeable:
                raise Error(f"{port.name} is read-only")
        given, wanted = ([view(a, stream) for a in side] for side in (inputs, outputs))
        self._run_views(given, wanted, stream)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a layer cannot be copied or pickled; bind the artifact again")

    def _evaluate(self, inputs: Sequence[Array]) -> list[Array]:
        if inputs and not isinstance(inputs[0], np.ndarray):
            return cast("list[Array]", _torch_bridge(inputs[0]).evaluate(self, inputs))
        if not all(isinstance(array, np.ndarray) for array in inputs):
            raise Error("the inputs must be all numpy arrays or all torch tensors")
        arrays = [np.require(cast(Any, a), requirements=["C", "A"]) for a in inputs]
        tokens = self._count_tokens(arrays)
        outputs = [_empty(port, tokens) for port in self.outputs]
        if self._context.device == HOST:
            self.run(arrays, outputs)
        else:
            self._run_through_gpu(arrays, outputs)
        return cast("list[Array]", outputs)

    def _count_tokens(self, inputs: Sequence[Any]) -> int:
        if len(inputs) != len(self.inputs):
            names = ", ".join([port.name for port in self.inputs])
            raise Error(f"the layer takes {names}, but got {len(inputs)} inputs")
        if self._counted_input is None:
            return 1
        shape = inputs[self._counted_input].shape
        tokens: int = shape[0] if shape else 1
        return tokens

    def _run_through_gpu(
        self, inputs: list[NDArray[Any]], outputs: list[NDArray[Any]]
    ) -> None:
        context = self._context
        sources = [context.upload(array) for array in inputs]
        results = [context.allocate(array.nbytes) for array in outputs]

        def moved(array: NDArray[Any], memory: Handle) -> View:
            return view(array)._replace(address=memory.address, device=context.device)

        given, wanted = map(moved, inputs, sources), map(moved, outputs, results)
        self._run_views(list(given), list(wanted), 0)
        for array, memory in zip(outputs, results, strict=True):
            context.download(memory, array)

    def _addresses(
        self, ports: Sequence[TensorInfo], views: Sequence[View], tokens: int
    ) -> list[int]:
        if len(views) != len(ports):
            names = ", ".join(port.name for port in ports)
            raise Error(f"the layer gives {names}, but got {len(views)} outputs")
        device = self._context.device
        return [_check(port, views[i], tokens, device) for i, port in enumerate(ports)]

    def _run_views(
        self, inputs: Sequence[View], outputs: Sequence[View], stream: int
    ) -> None:
        tokens = self._count_tokens(inputs)
        sources = self._addresses(self.inputs, inputs, tokens)
        results = self._addresses(self.outputs, outputs, tokens)
        self._launch(tokens, sources, results, stream, self._context.shared_workspace())

    def _launch(
        self,
        tokens: int,
        inputs: Sequence[int],
        outputs: Sequence[int],
        stream: int,
        workspace: tuple[int, int],
    ) -> None:
        arguments = self._arguments
        with self._context.lock:
            self._input_pointers[:] = inputs
            self._output_pointers[:] = outputs
            # A count beyond 32 bits must not wrap around to one that is allowed.
            arguments.tokens = min(tokens, 0xFFFFFFFF)
            arguments.stream = stream
            arguments.workspace, arguments.workspace_bytes = workspace
            _native.call("layer_run", self._handle, byref(arguments))


def _torch_bridge(array: object) -> Any:
    if not hasattr(array, "__torch_function__"):
        raise Error(
            f"a layer takes numpy arrays or torch tensors, but got "
            f"{type(array).__name__}; `Layer.run` takes any array with DLPack"
        )
    import moec.torch

    return moec.torch
