"""What moec understands of a module of experts."""

from typing import Any

import torch
from transformers.integrations.moe import use_experts_implementation

from .._experts.ir import UnsupportedError
from ._storage import idle_names, parameter_names

_SETTINGS: dict[str, Any] = {
    name: default
    for name, default in use_experts_implementation.__kwdefaults__.items()
    if name != "experts_interface"
}
"""What this version of transformers lets a module state about itself."""

_UNDERSTOOD = {"has_gate", "has_bias", "is_transposed", "is_concatenated"}


def is_experts(module: torch.nn.Module) -> bool:
    """Whether transformers lets the user choose the module's implementation."""
    return all(hasattr(module, name) for name in ("config", *_UNDERSTOOD))


def activation_of(module: Any) -> Any:
    return module._apply_gate if module.has_gate else module.act_fn


def _has_hooks_inside(module: Any) -> bool:
    return any(
        part._forward_hooks or part._forward_pre_hooks or _has_hooks_inside(part)
        for part in module._modules.values()
        if part is not None
    )


def require_understood(module: Any) -> None:
    for name, default in _SETTINGS.items():
        if name not in _UNDERSTOOD and getattr(module, name, default) != default:
            raise UnsupportedError(f"it sets {name}")
    if getattr(getattr(module, "_hf_hook", None), "offload", False):
        raise UnsupportedError("accelerate offloads its weights")
    if _has_hooks_inside(module):
        raise UnsupportedError("a hook watches its activation")
    names = parameter_names(module)
    for name in names:
        parameter = module._parameters.get(name)
        if type(parameter) is not torch.nn.Parameter:
            raise UnsupportedError(f"its {name} is not a plain parameter")
        if parameter.is_meta:
            raise UnsupportedError(f"its {name} is not loaded")
    known = {*names, *idle_names(module)}
    for name, value in (
        *module.named_parameters(),
        *module.named_buffers(),
        *vars(module).items(),
    ):
        if isinstance(value, torch.Tensor) and name not in known:
            raise UnsupportedError(f"moec does not know its tensor {name}")


def outline(module: Any) -> list[object]:
    """Changes with the module's settings, and with which tensors it has."""
    settings = vars(module)
    return [
        *map(settings.get, _SETTINGS),
        *module._parameters,
        *map(id, module._parameters.values()),
        *module._buffers,
        _has_hooks_inside(module),
    ]
