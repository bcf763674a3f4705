"""Follows what is chosen for a whole model, by wrapping `PreTrainedModel`'s methods.

transformers accepts `experts_implementation="moec"` for any model, also one whose
experts it never hands over, and has no hook on that choice.
"""

import functools
from typing import Any

import torch
from transformers.integrations.moe import ExpertsInterface
from transformers.modeling_utils import PreTrainedModel

from .._native import Error
from . import _forward, _loading, _parking  # noqa: F401
from ._fallback import NAME, ONLY_FOR_MOEC, warn
from ._module import is_experts
from ._state import state_of


def _warn_of_own_experts(model: Any) -> None:
    kinds = {
        type(module).__name__
        for name, module in model.named_modules()
        if name.endswith(".experts") or type(module).__name__.endswith("Experts")
        if not any(map(is_experts, module.modules()))
    }
    for kind in sorted(kinds):
        warn(kind, "transformers lets no other implementation run these experts")


def _unpack_idle(model: Any) -> None:
    """Now and not at the first use, so that graphs compiled for that use still hold."""
    for module in model.modules():
        if vars(module).get("_moec") and not _parking.has_discarded(module):
            is_chosen = module.config._experts_implementation == NAME
            if module.training or not is_chosen:
                state_of(module).unpack(module)


def _has_kept_experts(model: Any) -> bool:
    return any(hasattr(each, ONLY_FOR_MOEC) for each in model.modules())


_apply = PreTrainedModel._apply
_train = PreTrainedModel.train
_post_init = PreTrainedModel.post_init
_from_pretrained = PreTrainedModel.from_pretrained.__func__
_set_implementation = PreTrainedModel.set_experts_implementation


@functools.wraps(_post_init)
def _finish_building(self: Any, *args: Any, **kwargs: Any) -> None:
    _post_init(self, *args, **kwargs)
    if self.config._experts_implementation == NAME:
        _warn_of_own_experts(self)


@functools.wraps(_from_pretrained)
def _load(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """A quantiser replaces the experts after the model is built."""
    loaded = _from_pretrained(cls, *args, **kwargs)
    model = loaded[0] if isinstance(loaded, tuple) else loaded
    if model.config._experts_implementation == NAME:
        _warn_of_own_experts(model)
    return loaded


@functools.wraps(_set_implementation)
def _choose(self: Any, experts_implementation: Any) -> None:
    choice = experts_implementation
    is_chosen = NAME in (choice.values() if isinstance(choice, dict) else [choice])
    if not is_chosen and _has_kept_experts(self):
        raise Error(
            "these experts were kept quantised for moec; load the model again with "
            "the other implementation"
        )
    _set_implementation(self, choice)
    if is_chosen:
        _warn_of_own_experts(self)
    _unpack_idle(self)


@functools.wraps(_train)
def _set_mode(self: Any, *args: Any, **kwargs: Any) -> Any:
    model = _train(self, *args, **kwargs)
    _unpack_idle(self)
    return model


@functools.wraps(_apply)
def _convert(self: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    """A cast would widen FP8's codes, and round their scales."""
    fp8 = torch.float8_e4m3fn
    if (
        _has_kept_experts(self)
        and any(each.dtype == fp8 for each in self.parameters())
        and function(torch.empty(0, dtype=fp8, device="cpu")).dtype != fp8
    ):
        raise Error("these experts were kept in FP8; load the model with that dtype")
    return _apply(self, function, *args, **kwargs)


PreTrainedModel._apply = _convert
PreTrainedModel.train = _set_mode
PreTrainedModel.post_init = _finish_building
PreTrainedModel.from_pretrained = classmethod(_load)
PreTrainedModel.set_experts_implementation = _choose


# FP8 experts look their implementation up in a table of their own.
for _interface in ExpertsInterface.__subclasses__():
    _interface.register(NAME, _forward.forward)
