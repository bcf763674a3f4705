"""Checks at each replay of a CUDA graph what its capture took for granted.

A replay runs none of the model's Python, and torch has no hook for it. So the first
capture of a module of experts wraps two methods of `torch.cuda.CUDAGraph`.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .._native import Error


class Premise(NamedTuple):
    is_allocated: Callable[[], bool]
    """Whether the memory that the graph reads is still there."""
    is_current: Callable[[], bool]
    """Whether it holds what the module would compute with. This is slower."""


class _Capture(threading.local):
    def __init__(self) -> None:
        self.premises: list[Premise] = []
        self.tensors: list[torch.Tensor] = []


_capture = _Capture()


def _require(holds: bool) -> None:
    if not holds:
        raise Error(
            "the experts' parameters or activation have been used or changed since "
            "this CUDA graph was captured; run the model once and capture it again, "
            "or call a compiled model again"
        )


@functools.cache
def _wrap(kind: Any) -> None:
    capture_end, replay = kind.capture_end, kind.replay

    @functools.wraps(capture_end)
    def end_and_note(graph: Any) -> None:
        graph.moec_premises, _capture.premises = _capture.premises, []
        graph.moec_tensors, _capture.tensors = _capture.tensors, []
        capture_end(graph)

    @functools.wraps(replay)
    def replay_and_check(graph: Any) -> None:
        premises = getattr(graph, "moec_premises", ())
        _require(all(premise.is_allocated() for premise in premises))
        replay(graph)
        # The GPU works meanwhile, and the caller does not get to its results.
        _require(all([premise.is_current() for premise in premises]))  # noqa: C419

    kind.capture_end, kind.replay = end_and_note, replay_and_check


def is_capturing(device: torch.device) -> bool:
    return bool(device.type == "cuda" and torch.cuda.is_current_stream_capturing())


def depend_on(premise: Premise) -> None:
    _wrap(torch.cuda.CUDAGraph)
    _capture.premises.append(premise)


def hold(module: torch.nn.Module) -> None:
    """The graph reads the parameters where they lie, and an alias keeps them there."""
    _wrap(torch.cuda.CUDAGraph)
    _capture.tensors += [parameter.detach() for parameter in module.parameters()]
