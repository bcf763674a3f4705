"""The function that transformers calls, and the op that torch.compile sees."""

import ctypes
import operator
from typing import Any

import torch

from .._experts.graph import Signature
from .._native import Error
from ..torch import is_in_forward_ad, is_untraced
from ._state import STATES, run_in_transformers, state_of

_NO_GRADIENTS = "moec has no gradients; use model.eval() and torch.no_grad()"
_TRACED = "a traced or exported program must hold its own weights"
_TRANSFORMED = "it runs inside a transform of torch.func"


def _needs_gradients(module: Any, *inputs: torch.Tensor) -> bool:
    if module.training or is_in_forward_ad():
        return True
    # For torch.compile to look at the parameters would be a use of them.
    return bool(torch.is_grad_enabled()) and (
        torch.compiler.is_dynamo_compiling()
        or any(tensor.requires_grad for tensor in (*inputs, *module.parameters()))
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _prepare_for_graph(module_id: int, signature: Any, reason: str) -> bool:
    """Says whether the graph may call the op. torch.compile runs this while it
    traces, and records nothing of it. It can pass only constants, hence the id."""
    module = ctypes.cast(module_id, ctypes.py_object).value
    state = state_of(module)
    if torch.compiler.is_exporting():
        reason = _TRACED
    elif torch._C._are_functorch_transforms_active():
        reason = _TRANSFORMED
    if reason:
        state.leave(module, reason)
    return not reason and state.prepare(module, Signature(*signature)) is not None


def forward(
    module: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> torch.Tensor:
    x, ids, weights = hidden_states, top_k_index, top_k_weights
    reason = _NO_GRADIENTS if _needs_gradients(module, x, weights) else ""
    if torch.compiler.is_dynamo_compiling():
        signature = (x.device, operator.index(ids.shape[-1]), x.dtype, weights.dtype)
        if _prepare_for_graph(id(module), signature, reason):
            return torch.ops.moec._run_experts.default(
                module._moec.key, x, ids, weights
            )
    elif torch._C._are_functorch_transforms_active():
        state_of(module).leave(module, _TRANSFORMED)
    elif reason or not is_untraced(x):
        state_of(module).leave(module, reason or _TRACED)
    else:
        return state_of(module).run(module, x, ids, weights)
    return run_in_transformers(module, x, ids, weights)


def _run_experts(
    key: int, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Decides anew at each call, so a graph follows any change of the module."""
    state = STATES.get(key)
    if state is None or (module := state.module()) is None:
        raise Error("the model from which this graph was compiled is gone")
    return state.run(module, x, ids, weights).contiguous()


def _new_result(key: int, x: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


_library = torch.library.Library("moec", "FRAGMENT")
_library.define(
    "_run_experts(SymInt key, Tensor x, Tensor ids, Tensor weights) -> Tensor"
)
_library.impl("_run_experts", _run_experts, "CompositeExplicitAutograd")
torch.library.register_fake("moec::_run_experts", _new_result, lib=_library)
