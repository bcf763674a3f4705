"""Decides, call by call, whether moec or transformers runs a module."""

import itertools
import weakref
from typing import Any

import torch

from .._experts.graph import Signature
from .._experts.ir import UnsupportedError
from .._native import Error
from . import _cuda_graphs, _fallback, _parking
from ._packing import Packing

# Copying weights costs about what this many calls gain. After some attempts that
# fail or do not last as long, moec waits twice as many calls before each next one.
_CALLS_THAT_PAY = 1024
_FREE_ATTEMPTS = 8

STATES: "weakref.WeakValueDictionary[int, State]" = weakref.WeakValueDictionary()
"""By key, for compiled graphs. Such a graph is guarded by its modules' keys."""

_keys = itertools.count(2)  # torch.compile treats 0 and 1 specially.


class State:
    def __init__(self, module: Any) -> None:
        self.module = weakref.ref(module)
        self.discards = False
        self.packing: Packing | None = None
        self._is_captured = False
        self._calls = self._setbacks = self._calls_to_wait = 0
        self._reason = ""
        self._take_key()

    def _take_key(self) -> None:
        self.key = next(_keys)
        STATES[self.key] = self

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copy of the module packs for itself."""
        return type(None), ()

    def _drop_packing(self) -> None:
        packing, self.packing = self.packing, None
        if packing is None:
            return
        if (device := packing.signature.device).type == "cuda":
            torch.cuda.synchronize(device)  # Another stream may still read it.
        if self._is_captured:
            self._take_key()  # So torch.compile captures again.
            self._is_captured = False
        if self._calls >= _CALLS_THAT_PAY or not packing.is_copy:
            self._setbacks = 0
        else:
            self._back_off()

    def _back_off(self) -> None:
        self._calls_to_wait = (1 << self._setbacks) >> _FREE_ATTEMPTS
        self._setbacks += 1

    def unpack(self, module: Any) -> None:
        with _parking.LOCK:
            # With discarded originals this fails, and the packing stays.
            for parameter in module.parameters():
                _parking.unpark(parameter)
            self._drop_packing()

    def reset(self, module: Any) -> None:
        self.unpack(module)
        self._setbacks = self._calls_to_wait = 0

    def leave(self, module: Any, reason: str) -> None:
        """Readies the module for transformers, and says why once."""
        self.unpack(module)
        if reason != self._reason:
            self._reason = reason
            _fallback.warn(type(module).__name__, reason)

    def _pack(self, module: Any, signature: Signature) -> str:
        """Returns why not."""
        try:
            self.packing = Packing(module, signature, self.discards, self._drop_packing)
        except UnsupportedError as error:
            self._back_off()
            return str(error)
        except (Error, torch.OutOfMemoryError) as error:
            self._setbacks += 2 * _FREE_ATTEMPTS  # This attempt was not cheap.
            self._back_off()
            return f"it cannot be compiled or packed: {error}"
        self._calls, self._reason = 0, ""
        return ""

    def _current(self, module: Any, signature: Signature) -> Packing | None:
        packing = self.packing
        if packing and packing.signature == signature and packing.is_current(module):
            return packing
        return None

    def prepare(self, module: Any, signature: Signature) -> Packing | None:
        """With None, the module is ready for transformers."""
        if packing := self._current(module, signature):
            return packing
        with _parking.LOCK:
            if packing := self._current(module, signature):
                return packing  # Another thread was first.
            if _cuda_graphs.is_capturing(signature.device):
                if self.packing or not self._reason:
                    raise Error("run the model once before you capture a CUDA graph")
                return None
            self.unpack(module)
            if self._calls_to_wait:
                self._calls_to_wait -= 1
                busy = "its parameters are used too often for packing to pay"
                self.leave(module, self._reason or busy)
            elif reason := self._pack(module, signature):
                self.leave(module, reason)
            return self.packing

    def run(
        self, module: Any, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        device = x.device
        signature = Signature(device, ids.shape[-1], x.dtype, weights.dtype)
        packing = self.prepare(module, signature)
        if packing is None:
            return run_in_transformers(module, x, ids, weights)
        held = packing.hold()  # Another thread may replace a parameter at any time.
        if held is None:
            return self.run(module, x, ids, weights)
        if _cuda_graphs.is_capturing(device):
            self._is_captured = True
            _cuda_graphs.depend_on(_premise(weakref.ref(self), weakref.ref(packing)))
        self._calls += 1
        return packing.run(x, ids.int(), weights)

    def can_replay(self, captured: Packing | None) -> bool:
        if self.packing and self.packing.hold() is None:
            self._drop_packing()
        return captured is not None and captured is self.packing

    def check_replay(self) -> bool:
        module, packing = self.module(), self.packing
        if module is None or packing is None:
            return False
        if packing.is_current(module):
            self._calls += 1
            return True
        self.unpack(module)
        return False


def _premise(
    state: "weakref.ref[State]", packing: "weakref.ref[Packing]"
) -> _cuda_graphs.Premise:
    """A graph that is never replayed again must not keep the weights alive."""

    def is_allocated() -> bool:
        owner = state()
        return bool(owner and owner.can_replay(packing()))

    def is_current() -> bool:
        owner = state()
        return bool(owner and owner.check_replay())

    return _cuda_graphs.Premise(is_allocated, is_current)


def run_in_transformers(
    module: Any, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    if not torch.compiler.is_compiling() and _cuda_graphs.is_capturing(x.device):
        _cuda_graphs.hold(module)
    return _fallback.forward(module, x, ids, weights)


def state_of(module: Any) -> State:
    state: State | None = vars(module).get("_moec")
    # A shallow copy of a module has the original's.
    if state is None or state.module() is not module:
        state = module._moec = State(module)
    return state
