"""How a module of experts holds its weights: as floats, FP8 or MXFP4."""

import copy
from typing import Any

import torch

from .._experts import matrices
from .._experts.ir import UnsupportedError
from .._experts.matrices import Matrices


def projection_names(module: Any) -> list[str]:
    return ["gate_up_proj" if module.has_gate else "up_proj", "down_proj"]


def _suffixes(module: Any) -> tuple[str, ...]:
    if "down_proj_blocks" in module._parameters:
        return "_blocks", "_scales"
    return ("", "_scale_inv") if "down_proj_scale_inv" in module._parameters else ("",)


def is_quantized(module: Any) -> bool:
    return len(_suffixes(module)) > 1


def parameter_names(module: Any) -> list[str]:
    suffixes = [*_suffixes(module), *["_bias"] * module.has_bias]
    return [name + suffix for name in projection_names(module) for suffix in suffixes]


def idle_names(module: Any) -> list[str]:
    """moec does not round activations to FP8."""
    return [f"{name}_activation_scale" for name in projection_names(module)]


def _fp8(module: Any, codes: torch.Tensor, scales: torch.Tensor) -> Matrices:
    if codes.dtype == torch.int8:
        return matrices.mxfp4(codes, scales)
    if not module.block_size:
        return matrices.fp8(codes, scales)
    rows, columns = module.block_size
    if codes.shape[1] != rows * scales.shape[1]:
        raise UnsupportedError(f"its rows do not fill blocks of {rows}")
    return matrices.fp8(codes, scales, columns)


def _read(module: Any, name: str) -> Matrices:
    def tensor(suffix: str) -> torch.Tensor:
        return module._parameters[name + suffix].detach()

    weights, *scales = map(tensor, _suffixes(module))
    if not scales:
        found = matrices.floats(weights.mT if module.is_transposed else weights)
    elif weights.ndim == 4:
        found = matrices.mxfp4(weights.flatten(2), *scales)
    else:
        found = _fp8(module, weights, *scales)
    return found._replace(bias=tensor("_bias") if module.has_bias else None)


def matrices_of(module: Any) -> list[Matrices]:
    return [_read(module, name) for name in projection_names(module)]


def expanded(module: Any, dtype: torch.dtype) -> Any:
    """A passing copy of a quantised module, which transformers' float code can run."""
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    twin = copy.copy(module)
    twin._parameters = dict(module._parameters)
    for name in projection_names(module):
        codes, scales = (module._parameters[name + end] for end in _suffixes(module))
        if codes.ndim == 4:
            weights = convert_moe_packed_tensors(codes, scales, dtype=dtype)
        else:
            weights = Fp8Dequantize(None)._dequantize_one(codes, scales, dtype)
        twin._parameters[name] = weights.detach()
    return twin
