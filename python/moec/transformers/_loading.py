"""Keeps a checkpoint's experts quantised where transformers would expand them, or
lay them out for kernels of its own."""

import copy
import functools
from typing import Any

import torch
from transformers import modeling_utils
from transformers.quantizers.auto import AutoHfQuantizer
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer
from transformers.quantizers.quantizer_mxfp4 import Mxfp4HfQuantizer
from transformers.quantizers.quantizers_utils import should_convert_module

from ._fallback import NAME, ONLY_FOR_MOEC
from ._module import activation_of, is_experts
from ._storage import projection_names


def _empty_bytes(*shape: int) -> torch.nn.Parameter:
    data = torch.empty(shape, dtype=torch.uint8, device="meta")
    return torch.nn.Parameter(data, requires_grad=False)


class _Mxfp4(Mxfp4HfQuantizer):  # type: ignore[misc]
    """The experts' parameters are the file's tensors, so nothing is converted."""

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        skipped = self.quantization_config.modules_to_not_convert
        for path, module in model.named_modules():
            if not is_experts(module) or not should_convert_module(path, skipped):
                continue
            for name in projection_names(module):
                experts, columns, rows = module._parameters.pop(name).shape
                groups = (experts, rows, columns // 32)
                module._parameters[f"{name}_blocks"] = _empty_bytes(*groups, 16)
                module._parameters[f"{name}_scales"] = _empty_bytes(*groups)
            # The model would initialise the parameters that have gone.
            module._is_hf_initialized = True
            setattr(module, ONLY_FOR_MOEC, True)

    def get_weight_conversions(self) -> list[Any]:
        return []

    def update_weight_conversions(self, conversions: list[Any], *_: Any) -> list[Any]:
        return conversions


def _as_fp8(module: Any, config: Any, settings: Any) -> Any:
    """transformers' FP8 experts, if they are the same as `module`. They have one gate
    for all models, and misplace the scales of a ragged block."""
    from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

    rows = (settings.weight_block_size or [0])[0]
    if not rows or any(size % rows for size in module.down_proj.shape[1:]):
        return None
    holder = torch.nn.ModuleDict({"only": torch.nn.ModuleDict({"experts": module})})
    holder.config = config
    try:
        replace_with_fp8_linear(holder, [], settings, pre_quantized=True)
    except (AssertionError, AttributeError):
        return None
    made, names = holder.only.experts, projection_names(module)
    if [name for name, _ in module.named_parameters()] != names or any(
        getattr(made, name).shape[:2] != getattr(module, name).shape[:2]
        for name in names
    ):
        return None
    width = module._parameters[names[0]].shape[1]
    probe = torch.linspace(-50, 50, 8 * width, device="cpu").view(width, 8).T
    results = [activation_of(each)(probe.sin() * probe) for each in (made, module)]
    return made if not module.is_transposed and torch.allclose(*results) else None


class _Fp8(FineGrainedFP8HfQuantizer):  # type: ignore[misc]
    """Expands all but the experts, on a device where transformers has no FP8."""

    keeps_experts = False

    def _process_model_before_weight_loading(self, model: Any, **options: Any) -> None:
        super()._process_model_before_weight_loading(model, **options)
        settings = copy.copy(self.quantization_config)
        settings.dequantize = False
        for path, module in list(model.named_modules()):
            if (
                is_experts(module)
                and should_convert_module(path, self.modules_to_not_convert)
                and (made := _as_fp8(module, model.config, settings)) is not None
            ):
                setattr(made, ONLY_FOR_MOEC, True)
                model.set_submodule(path, made)
                self.keeps_experts = True

    def remove_quantization_config(self, model: Any) -> None:
        """Without its quantiser, the model would be saved as one of floats."""
        if not self.keeps_experts:
            super().remove_quantization_config(model)

    def is_serializable(self) -> bool:
        return False


_get_quantizer = modeling_utils.get_hf_quantizer


@functools.wraps(_get_quantizer)
def _choose_quantizer(
    config: Any, given: Any, device_map: Any, *args: Any, **kwargs: Any
) -> Any:
    stored = getattr(config, "quantization_config", None)
    if config._experts_implementation != NAME or given or not isinstance(stored, dict):
        return _get_quantizer(config, given, device_map, *args, **kwargs)
    if stored.get("quant_method") == "mxfp4" and config.model_type == "gpt_oss":
        settings = AutoHfQuantizer.merge_quantization_configs(stored, None)
        settings.dequantize = False
        config.quantization_config = settings
        return _Mxfp4(settings, pre_quantized=True), config, device_map
    quantizer, *rest = _get_quantizer(config, given, device_map, *args, **kwargs)
    # Earlier versions expand whatever the model's parameters are.
    if type(quantizer) is FineGrainedFP8HfQuantizer and (
        quantizer.quantization_config.dequantize
        and hasattr(quantizer, "get_load_operations")
    ):
        quantizer.__class__ = _Fp8
    return quantizer, *rest


modeling_utils.get_hf_quantizer = _choose_quantizer
