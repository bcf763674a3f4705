"""Adds `experts_implementation="moec"` to transformers. `import moec` is enough."""

import ctypes
import operator
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from transformers.integrations import moe

from .._native import Error
from ..torch import is_untraced
from . import _originals
from ._packing import Packing, Signature

__all__ = ["discard_originals", "unpack"]

_NAME = "moec"
_LOCK = threading.RLock()


def unpack(model: torch.nn.Module) -> None:
    """Frees the packed weights, and returns the parameters to their device. The
    next forward pass packs them again. Capture CUDA graphs again after this."""
    for module in _experts_of(model):
        _unpack(module, None)


def discard_originals(model: torch.nn.Module) -> None:
    """Has the next forward pass free each layer's parameters once they are packed.
    The model can then not be saved, trained, moved or run in another way."""
    for module in _experts_of(model):
        module._moec_discards = True
        if hasattr(module, "_moec") and not _originals.are_discarded(module):
            module._moec = None


def _experts_of(model: torch.nn.Module) -> Iterator[Any]:
    return (each for each in model.modules() if hasattr(each, "has_gate"))


def _unpack(module: Any, device: torch.device | None) -> None:
    if hasattr(module, "_moec"):
        _originals.restore(module, device)
        module._moec_hook.remove()
        del module._moec, module._moec_hook


def _current_packing(module: Any, signature: Signature) -> Packing | None:
    packing: Packing | None = getattr(module, "_moec", None)
    holds = packing and packing.signature == signature and packing.is_current()
    return packing if holds else None


def _pack(module: Any, signature: Signature) -> None:
    if not hasattr(module, "_moec"):
        module._moec = None
        module._moec_hook = module.register_forward_pre_hook(
            _before_forward, with_kwargs=True
        )
    if _current_packing(module, signature):
        return
    if signature[0].type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise Error("run the model once before you capture a CUDA graph of it")
    _originals.require(module)
    module._moec = None  # Frees the old weights first.
    module._moec = Packing(module, signature)
    if module._moec.reason:
        _warn(module, module._moec.reason)


def _unpack_for_gradients(module: Any, device: torch.device) -> None:
    _warn(module, "moec has no gradients; use model.eval() and torch.no_grad()")
    _unpack(module, device)


def _warn(module: Any, reason: str) -> None:
    message = f"moec leaves {type(module).__name__} to transformers, because {reason}"
    warnings.warn(message, stacklevel=1)


_STEPS = {step.__name__: step for step in (_pack, _unpack, _unpack_for_gradients)}


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _outside_graph(step: str, module_id: int, argument: Any) -> None:
    """torch.compile runs this while it traces, and records nothing of it. It can
    pass only constants, so the module comes as its id."""
    with _LOCK:
        _STEPS[step](ctypes.cast(module_id, ctypes.py_object).value, argument)


def _before_forward(module: Any, args: Any, kwargs: Any) -> None:
    if module.config._experts_implementation != _NAME:
        x = args[0] if args else kwargs["hidden_states"]
        _outside_graph("_unpack", id(module), x.device)


def _needs_gradients(module: Any, *inputs: torch.Tensor) -> bool:
    return bool(torch.is_grad_enabled()) and any(
        tensor.requires_grad for tensor in (*inputs, *module.parameters())
    )


def _forward(
    module: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> torch.Tensor:
    x, ids, weights = hidden_states, top_k_index, top_k_weights
    if module.training or _needs_gradients(module, x, weights):
        _outside_graph("_unpack_for_gradients", id(module), x.device)
    else:
        signature = (x.device, operator.index(ids.shape[-1]), x.dtype, weights.dtype)
        packing = is_untraced(x) and _current_packing(module, signature)
        if packing and packing.key:
            return packing.run(x, ids.int(), weights)
        _outside_graph("_pack", id(module), signature)
        if (key := module._moec.key) is not None:
            return torch.ops.moec._experts.default(key, x, ids.int(), weights)
    default = getattr(moe, "auto_experts_forward", moe.grouped_mm_experts_forward)
    return default(module, x, ids, weights)


moe.ALL_EXPERTS_FUNCTIONS.register(_NAME, _forward)
