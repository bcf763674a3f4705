"""Takes a layer from its method once its weights are loaded, or leaves it there.

Until then a layer is vLLM's in every way, so one that is left is as without moec.
"""

import functools
from typing import Any

import torch
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers import fused_moe
from vllm.model_executor.model_loader.reload.lifecycle import weight_update_active
from vllm.model_executor.model_loader.utils import get_model_cls

from moec._experts.ir import UnsupportedError
from moec._native import Error

from . import LOG, mode
from ._method import take
from ._packed import Packed
from ._trial import Verdict, judge, tensors_of

_VERDICTS: dict[tuple[object, ...], Verdict] = {}
"""Equal layers share a trial."""


def _require_plain(layer: Any, config: Any) -> None:
    moe, offload = layer.moe_config, config.offload_config
    parallel = moe.moe_parallel_config
    model = get_model_cls(config.model_config) if config.model_config else object
    reasons = {
        "it has LoRA adapters": moe.is_lora_enabled,
        "vLLM balances its experts over the ranks": parallel.enable_eplb,
        "its tokens are spread over the ranks": parallel.is_sequence_parallel
        or max(parallel.dp_size, parallel.pcp_size) > 1,
        "vLLM offloads weights": offload.uva.cpu_offload_gb
        or offload.prefetch.offload_group_size,
        "its weights are stored as vLLM's kernels read them": any(
            word in str(config.load_config.load_format)
            for word in ("ipc", "sharded", "tensorizer")
        ),
        "its model has kernels of its own, which may read the weights": (
            model.__module__.startswith("vllm.models.")
            or type(moe) is not fused_moe.FusedMoEConfig
            or moe._defer_moe_finalize
        ),
        "additional_config is no dict": not isinstance(config.additional_config, dict),
        "it holds a shared expert": layer.expert_map_manager.num_fused_shared_experts,
        "this rank has none of its experts": not layer.local_num_experts,
    }
    for reason, holds in reasons.items():
        if holds:
            raise UnsupportedError(reason)


def _kind(layer: Any) -> tuple[object, ...]:
    tensors = ((each.shape, each.dtype, each.device) for each in tensors_of(layer))
    return type(layer.quant_method), layer.activation, layer.top_k, *tensors


def _pack_if_better(layer: Any, config: Any) -> tuple[Packed | None, Verdict]:
    kind = _kind(layer)
    verdict = (
        _VERDICTS.get(kind) if mode() == "1" else Verdict(True, "MOE_VLLM is always")
    )
    if verdict and not verdict.takes:
        return None, verdict
    try:
        _require_plain(layer, config)
        packed = Packed(layer)
        if not verdict:
            verdict = _VERDICTS[kind] = judge(layer, packed, config)
        return packed if verdict.takes else None, verdict
    except UnsupportedError as error:
        return None, Verdict(False, str(error))
    except Exception as error:  # The layer is untouched, so vLLM can still start.
        LOG.debug("moec has failed on %s", layer.layer_name, exc_info=True)
        _VERDICTS[kind] = Verdict(False, f"it could not be tried: {error!r}")
        return None, _VERDICTS[kind]


def _decide(config: Any, layer: Any) -> None:
    method = layer.quant_method
    del method.process_weights_after_loading
    packed, verdict = _pack_if_better(layer, config)
    action = "takes %s" if packed else "leaves %s to vLLM"
    LOG.info(f"moec {action}: %s", layer.layer_name, verdict.reason)
    if packed is None:
        method.process_weights_after_loading(layer)
        return
    take(layer, packed)
    # This is part of the key of vLLM's cache of compiled graphs.
    config.additional_config.setdefault("moec", []).append(layer.layer_name)


@fused_moe.RoutedExperts.register_oot
class RoutedExperts(fused_moe.RoutedExperts):  # type: ignore[misc]
    """A quantisation config finds its layers by this class's name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        decide = functools.partial(_decide, get_current_vllm_config())
        self.quant_method.process_weights_after_loading = decide

    def update_expert_map_info(self) -> None:
        """vLLM pads with the id -1, which finds the entry that is added here."""
        super().update_expert_map_info()
        known = self._expert_map
        ids = None if known is None else torch.cat([known, known.new_full([1], -1)])
        self.register_buffer("local_ids", ids, persistent=False)

    @functools.wraps(fused_moe.RoutedExperts.weight_loader)
    def weight_loader(self, param: Any, *args: Any, **kwargs: Any) -> Any:
        packed = getattr(self.quant_method, "moec", None)
        is_packed = packed and param.ndim == 1 and packed.holds(param)
        if is_packed and not weight_update_active():
            raise Error(
                f"the weights of {self.layer_name} are packed; update them through "
                "vLLM's reload_weights or its weight transfer, not load_weights alone"
            )
        return super().weight_loader(param, *args, **kwargs)
