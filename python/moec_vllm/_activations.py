"""vLLM's activations, which it has only as kernels, as functions to trace."""

from typing import Any

import torch
from torch.nn import functional

from moec._experts.activation import Activation
from moec._experts.ir import UnsupportedError

_PLAIN: dict[str, Activation] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu2": lambda x: functional.relu(x).square(),
}


def _clamped(gate: Any, up: Any, limit: float, alpha: float, beta: float) -> Any:
    gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return gate * torch.sigmoid(alpha * gate) * (up + beta)


def _soft_cap(x: Any, cap: float | None) -> Any:
    return cap * torch.tanh(x / cap) if cap and cap > 0 else x


def activation_of(moe: Any) -> Activation:
    """Follows `apply_moe_activation`, also in the settings that it ignores."""
    name, limit = moe.activation.value, moe.swiglu_limit

    def activate(rows: Any) -> Any:
        if not moe.activation.is_gated:
            return _PLAIN[name.removesuffix("_no_mul")](rows)
        if name == "swigluoai":
            return _clamped(rows[:, ::2], rows[:, 1::2], 7.0, 1.702, 1.0)
        gate, up = rows.chunk(2, -1)
        if name == "swigluoai_uninterleave" and limit is not None:
            alpha = 1.0 if moe.swiglu_alpha is None else moe.swiglu_alpha
            return _clamped(gate, up, limit, alpha, moe.swiglu_beta or 0.0)
        if name == "silu" and limit is not None:
            return functional.silu(gate.clamp(max=limit)) * up.clamp(-limit, limit)
        if name == "swiglustep":
            bound = 7.0 if limit is None else limit
            return functional.silu(gate).clamp(max=bound) * up.clamp(-bound, bound)
        if name == "situ" and moe.activation_situ_beta:
            gate = _soft_cap(gate, moe.activation_situ_beta) * torch.sigmoid(gate)
            return gate * _soft_cap(up, moe.activation_situ_linear_beta)
        if name not in _PLAIN:
            raise UnsupportedError(f"its activation is {name}")
        return _PLAIN[name](gate) * up

    return activate
