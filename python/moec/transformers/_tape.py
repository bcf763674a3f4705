"""Notices any change of an activation.

It may depend on attributes, a config, its class, closures or globals, so no list
of things to watch is complete. It is called again instead, and each torch call that
it makes is compared with the first run's and answered from that, with no work.
"""

import numbers
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._experts.activation import Activation, sample_rows
from .._experts.ir import UnsupportedError

_Step = tuple[object, object]
"""A call and its result."""

_IMMUTABLE = (
    *(int, float, str, type(None), type(...)),
    *(torch.dtype, torch.device, torch.memory_format, numbers.Number),
)


def _freeze(value: Any, tensors: set[int]) -> object:
    """A copy to compare by. `tensors` has the ids of the rows and what came of them."""
    if id(value) in tensors:
        return ("tensor", id(value))
    if isinstance(value, (tuple, list)):
        return [_freeze(each, tensors) for each in value]
    if isinstance(value, dict):
        return {key: _freeze(each, tensors) for key, each in value.items()}
    if isinstance(value, slice):
        return ("slice", _freeze((value.start, value.stop, value.step), tensors))
    if isinstance(value, _IMMUTABLE):
        return value
    kind = "tensor" if isinstance(value, torch.Tensor) else type(value).__name__
    raise UnsupportedError(f"its activation reads a {kind} of its own")


class _Recording(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, rows: torch.Tensor) -> None:
        self.tensors = {id(rows)}
        self.steps: list[_Step] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call = (func, _freeze((args, kwargs), self.tensors))
        result = func(*args, **(kwargs or {}))
        parts = result if isinstance(result, (tuple, list)) else [result]
        self.tensors.update(id(p) for p in parts if isinstance(p, torch.Tensor))
        self.steps.append((call, result))
        return result


class _Replay(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recording: _Recording) -> None:
        self._tensors = recording.tensors
        self.steps: Iterator[_Step] = iter(recording.steps)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call, result = next(self.steps, (None, None))
        if call != (func, _freeze((args, kwargs), self._tensors)):
            raise UnsupportedError("its activation has changed")
        return result


class Tape:
    def __init__(self, activation: Activation, width: int) -> None:
        self._rows = sample_rows(width)
        with _Recording(self._rows) as self._recording:
            self._result = activation(self._rows)

    def matches(self, activation: Activation) -> bool:
        try:
            with _Replay(self._recording) as replay:
                result = activation(self._rows)
        except UnsupportedError:
            return False
        return result is self._result and next(replay.steps, None) is None
