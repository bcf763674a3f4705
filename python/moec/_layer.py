"""One block's program, bound to its weights."""

from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ._devices import HOST
from ._native import Error, ExpertCacheInfo, Handle, TensorInfo
from ._runner import Runner, shape_at
from ._views import DTYPE_NAMES, View, view

Array = TypeVar("Array")


def _empty(port: TensorInfo, tokens: int) -> NDArray[Any]:
    try:
        return np.empty(shape_at(port, tokens), DTYPE_NAMES[port.type])
    except TypeError:
        raise Error("numpy has no bfloat16 until you import ml_dtypes") from None


class Layer:
    """What `Artifact.bind` returns. Any thread may call it."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.inputs, self.outputs = runner.inputs, runner.outputs
        self.device = str(runner.context.device)
        self.key = runner.key
        """Names the layer in `torch.ops.moec.run`, for as long as it lives."""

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
        self._runner.run(given, wanted, stream)

    def expert_cache(self) -> ExpertCacheInfo:
        """The cache that the layer shares, once the default stream is idle."""
        return self._runner.context.describe_cache()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a layer cannot be copied or pickled; bind the artifact again")

    def _evaluate(self, inputs: Sequence[Array]) -> list[Array]:
        if inputs and not isinstance(inputs[0], np.ndarray):
            bridge = _torch_bridge(inputs[0])
            return cast("list[Array]", bridge.evaluate(self._runner, inputs))
        if not all(isinstance(array, np.ndarray) for array in inputs):
            raise Error("the inputs must be all numpy arrays or all torch tensors")
        arrays = [np.require(cast(Any, a), requirements=["C", "A"]) for a in inputs]
        tokens = self._runner.count_tokens(arrays)
        outputs = [_empty(port, tokens) for port in self.outputs]
        if self._runner.context.device == HOST:
            self.run(arrays, outputs)
        else:
            self._run_through_gpu(arrays, outputs)
        return cast("list[Array]", outputs)

    def _run_through_gpu(
        self, inputs: list[NDArray[Any]], outputs: list[NDArray[Any]]
    ) -> None:
        context = self._runner.context
        sources = [context.upload(array) for array in inputs]
        results = [context.allocate(array.nbytes) for array in outputs]

        def moved(array: NDArray[Any], memory: Handle) -> View:
            return view(array)._replace(address=memory.address, device=context.device)

        given, wanted = map(moved, inputs, sources), map(moved, outputs, results)
        self._runner.run(list(given), list(wanted), 0)
        for array, memory in zip(outputs, results, strict=True):
            context.download(memory, array)


def _torch_bridge(array: object) -> Any:
    if not hasattr(array, "__torch_function__"):
        raise Error(
            f"a layer takes numpy arrays or torch tensors, but got "
            f"{type(array).__name__}; `Layer.run` takes any array with DLPack"
        )
    import moec.torch

    return moec.torch
