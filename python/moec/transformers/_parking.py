"""Keeps a parameter out of use while a packed copy does its work.

A parked parameter has no alias, so every read or write must start at the parameter
itself. The first one ends the copy, and puts the parameter back as it was.
"""

import contextlib
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from .._native import Error
from . import _aliases

LOCK = threading.RLock()
"""Held while anything is packed, parked or put back."""

_PROPERTIES = (
    *("dtype", "itemsize", "layout", "nbytes", "ndim", "shape"),
    *("grad", "grad_fn", "is_leaf", "is_meta", "requires_grad"),
)
_METHODS = (
    *("__len__", "dim", "element_size", "is_floating_point", "nelement", "numel"),
    *("requires_grad_", "size"),
)
_METADATA = {
    *(getattr(torch.Tensor, name).__get__ for name in _PROPERTIES),
    *(getattr(torch.Tensor, name) for name in _METHODS),
    torch.Tensor.requires_grad.__set__,
}
"""What a parked parameter answers as it is."""


class _Ticket(NamedTuple):
    home: torch.device
    is_discarded: bool
    on_return: "weakref.WeakMethod[Callable[[], None]]"


class _Parked(torch.nn.Parameter):  # type: ignore[misc]
    """Its data is on the host, but no one who asks for it finds it there."""

    moec_ticket: _Ticket

    @property
    def device(self) -> torch.device:
        return self.moec_ticket.home

    @property
    def is_cuda(self) -> bool:
        return bool(self.device.type == "cuda")

    @property
    def is_cpu(self) -> bool:
        return bool(self.device.type == "cpu")

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        for argument in tree_leaves((args, kwargs), is_leaf=torch.is_tensor):
            unpark(argument)
        return func(*args, **(kwargs or {}))

    def __deepcopy__(self, memo: dict[int, object]) -> object:
        unpark(self)
        return torch.nn.Parameter.__deepcopy__(self, memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        unpark(self)
        return torch.nn.Parameter.__reduce_ex__(self, protocol)


@contextlib.contextmanager
def _unobserved(parameter: torch.Tensor) -> Iterator[None]:
    """A move is no part of what a tracer or a transform is looking at."""
    tracer = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        with (
            torch._C.DisableTorchFunction(),
            torch._C._DisableFuncTorch(),
            _disable_current_modes(),
            torch.inference_mode(parameter.is_inference()),
        ):
            yield
    finally:
        torch._C._set_tracing_state(tracer)


def park(
    parameter: torch.nn.Parameter, discards: bool, on_return: Callable[[], None]
) -> None:
    ticket = _Ticket(parameter.device, discards, weakref.WeakMethod(on_return))
    with _unobserved(parameter):
        if discards:
            junk = math.nan if parameter.is_floating_point() else 0
            filler = parameter.new_full((), junk, device="cpu")
            parameter.data = filler.expand(parameter.shape)
        elif not parameter.is_cpu or not _aliases.watch(parameter):
            parameter.data = parameter.detach().to("cpu", copy=True)
        _aliases.watch(parameter)
    parameter.moec_ticket = ticket
    parameter.__class__ = _Parked


def is_untouched(parameter: torch.nn.Parameter) -> bool:
    """Also by code that ignores `__torch_function__`, as a C++ extension does."""
    return type(parameter) is _Parked and _aliases.is_unwritten(parameter)


def has_discarded(module: torch.nn.Module) -> bool:
    parked = (each for each in module.parameters() if type(each) is _Parked)
    return any(each.moec_ticket.is_discarded for each in parked)


def unpark(parameter: Any) -> None:
    with LOCK:
        if type(parameter) is not _Parked:
            return
        ticket = parameter.moec_ticket
        if ticket.is_discarded:
            raise Error(
                "this needs the experts' original weights, and moec.transformers."
                "discard_originals has freed them; load the model again"
            )
        # The copy goes first, so that the device never holds both.
        if on_return := ticket.on_return():
            on_return()
        with _unobserved(parameter):
            parameter.data = parameter.detach().to(ticket.home)
        parameter.__class__ = torch.nn.Parameter
        del parameter.moec_ticket
