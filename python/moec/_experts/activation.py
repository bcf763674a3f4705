"""Turns whatever lies between the two projections into `moe` ops.

The function runs once on a row of zeros, and each torch op that it uses is
recorded. So a model's own gate needs no code here.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .ir import Body, UnsupportedError, Value, real

Activation = Callable[[torch.Tensor], torch.Tensor]
Emitter = Callable[[range], Value]
"""Emits some columns of a tensor. Slices thus sink down to the projection."""

_UNARY = {"abs", "exp", "log", "relu", "sigmoid", "silu", "sqrt", "tanh"}
_BINARY = {"add", "sub", "mul", "div"}
_COPIES = {"_to_copy", "alias", "clone", "detach"}
_KEPT_TYPES = {None, torch.float64, torch.float32, torch.float16, torch.bfloat16}


def _scale(body: Body, x: Value, factor: float, bias: float = 0) -> Value:
    return body.unary("scale", x, f"by {real(factor)} plus {real(bias)}")


def _binary(body: Body, op: str, x: Value, other: Value | float) -> Value:
    if isinstance(other, Value):
        return body.call(op, x.shape, x, other)
    if op in ("add", "sub"):
        return _scale(body, x, 1, other if op == "add" else -other)
    if op == "div" and other == 0:
        raise UnsupportedError("its activation divides by zero")
    return _scale(body, x, other if op == "mul" else 1 / other)


def _clamp(body: Body, x: Value, low: float | None, high: float | None) -> Value:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return body.unary("clamp", x, f"min {real(min(low, high))} max {real(high)}")


def _emit(
    body: Body, op: str, operands: Sequence[Any], options: Mapping[str, Any]
) -> Value:
    call: list[Any] = [op, *operands]
    match call:
        case ("gelu", x):
            is_tanh = options.get("approximate") == "tanh"
            return body.unary("gelu" if is_tanh else "gelu_erf", x)
        case (_, x) if op in _COPIES and options.get("dtype") in _KEPT_TYPES:
            copy: Value = x
            return copy
        case _ if options:
            pass
        case (_, x) if op in _UNARY or op == "softplus":
            return body.unary(op, x)
        case (_, x, other) if op in _BINARY:
            return _binary(body, op, x, other)
        case ("neg", x):
            return _scale(body, x, -1)
        case ("rsub", x, int() | float() as minuend):
            return _scale(body, x, -1, minuend)
        case ("pow", Value() as x, 2 | 3 as power):
            square = body.unary("sqr", x)
            return square if power == 2 else _binary(body, "mul", square, x)
        case ("clamp" | "hardtanh" | "clamp_min" | "clamp_max", x, *limits) if not any(
            isinstance(limit, Value) for limit in limits
        ):
            if op == "hardtanh":
                limits += (-1, 1)[len(limits) :]
            bounds = [None, *limits] if op == "clamp_max" else [*limits, None, None]
            return _clamp(body, x, *bounds[:2])
    raise UnsupportedError(f"its activation uses torch's {op} in a way that moec lacks")


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, body: Body) -> None:
        super().__init__()
        self._body = body
        # Holding a tensor keeps its id from being reused.
        self._known: dict[int, tuple[torch.Tensor, Emitter]] = {}

    def define(self, tensor: Any, emitter: Emitter) -> None:
        if not isinstance(tensor, torch.Tensor) or not tensor.is_floating_point():
            raise UnsupportedError("its activation has a step that gives no floats")
        self._known[id(tensor)] = (tensor, functools.cache(emitter))

    def emitter_of(self, tensor: torch.Tensor) -> Emitter:
        if id(tensor) not in self._known:
            raise UnsupportedError("its activation reads a tensor of its own")
        return self._known[id(tensor)][1]

    def _define_part(
        self, part: torch.Tensor, whole: torch.Tensor, kept: range
    ) -> None:
        source = self.emitter_of(whole)
        self.define(part, lambda c: source(kept[c.start : c.stop : c.step]))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        op = func.overloadpacket.__name__
        if func._schema.is_mutable:
            raise UnsupportedError(f"its activation works in place, with {op}")
        tensors = [each for each in args if isinstance(each, torch.Tensor)]
        sources = {id(tensor): self.emitter_of(tensor) for tensor in tensors}
        result = func(*args, **(kwargs or {}))
        if op == "slice" and args[1:2] in ((1,), (-1,)):
            kept = range(args[0].shape[1])[slice(*[*args[2:], None, None][:3])]
            self._define_part(result, args[0], kept)
        elif op in ("split", "split_with_sizes") and args[2:] in ((1,), (-1,)):
            end = 0
            for part in result:
                first, end = end, end + part.shape[1]
                self._define_part(part, args[0], range(first, end))
        elif tensors and all(t.shape == getattr(result, "shape", ()) for t in tensors):
            # Through `self` there would be a cycle, which keeps the weights alive.
            body = self._body

            def emit(columns: range) -> Value:
                operands = [
                    sources[id(a)](columns) if id(a) in sources else a for a in args
                ]
                return _emit(body, op, operands, kwargs or {})

            self.define(result, emit)
        else:
            raise UnsupportedError(
                f"its activation uses {op}, which is not elementwise"
            )
        return result


def sample_rows(width: int) -> torch.Tensor:
    return torch.zeros(2, width, dtype=torch.float32, device="cpu")


def emit_activation(
    body: Body, function: Activation, width: int, projection: Emitter
) -> Value:
    """`function` takes rows of `width` columns, which `projection` emits."""
    recorder = _Recorder(body)
    # Inference mode would hide the steps of composite ops such as chunk.
    with torch.inference_mode(False), torch.no_grad():
        rows = sample_rows(width)
        recorder.define(rows, projection)
        with recorder:
            result = function(rows)
    return recorder.emitter_of(result)(range(result.shape[1]))
