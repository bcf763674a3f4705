"""Leaves a module of experts to transformers."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from transformers.integrations import moe

from ..torch import is_in_forward_ad
from ._storage import expanded, is_quantized

NAME = "moec"
ONLY_FOR_MOEC = "_moec_has_no_other_kernels"
"""Marks quantised experts that transformers can run only once they are expanded."""

Forward = Callable[[Any, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def warn(kind: str, reason: str) -> None:
    warnings.warn(f"moec leaves {kind} to transformers, because {reason}", stacklevel=1)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_in_vmap() -> bool:
    transforms = torch._C._functorch.get_interpreter_stack() or ()
    return any(t.key() == torch._C._functorch.TransformType.Vmap for t in transforms)


def _default_of(forwards: Mapping[str, Forward], x: torch.Tensor) -> Forward:
    """What transformers would choose, for decoding too."""
    if "auto" in forwards:
        return forwards["auto"]
    return forwards["batched_mm" if x.is_cuda and x.shape[0] == 1 else "grouped_mm"]


def _own_loop(module: Any) -> Any:
    """The class's `forward` from before transformers made it dispatch."""
    forwards: list[Any] = [vars(kind).get("forward") for kind in type(module).__mro__]
    return next(each.__wrapped__ for each in forwards if hasattr(each, "__wrapped__"))


def forward(
    module: Any, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Runs transformers' default, or what works where grouped_mm does not."""
    if getattr(module, ONLY_FOR_MOEC, False):
        module = expanded(module, x.dtype)
    elif is_quantized(module):
        from transformers.integrations.finegrained_fp8 import FP8ExpertsInterface

        default = _default_of(FP8ExpertsInterface._global_mapping, x)
        return default(module, x, ids, weights)
    if _is_in_vmap():
        return moe.batched_mm_experts_forward(module, x, ids, weights)
    if is_in_forward_ad() or x.dtype == torch.float64:
        return _own_loop(module)(module, x, ids, weights)
    default = _default_of(moe.ExpertsInterface._global_mapping, x)
    return default(module, x, ids, weights)
