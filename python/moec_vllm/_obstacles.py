"""The set-ups in which a layer must stay with vLLM, whatever its weights are."""

import sys
from typing import Any

from vllm.model_executor.layers.fused_moe import FusedMoEConfig
from vllm.model_executor.model_loader.utils import get_model_cls
from vllm.model_executor.utils import is_weights_pre_processed

from moec._experts.ir import UnsupportedError

_LAYERS = ("RoutedExperts", "GptOssRoutedExperts", "TransformersRoutedExperts")
"""These differ only in how they load."""

_CHECKPOINT_LOADERS = (
    *("auto", "dummy", "fastsafetensors", "gguf", "hf", "instanttensor", "mistral"),
    *("npcache", "pt", "runai_streamer", "safetensors"),
)


def _shares_kernel_weights(config: Any) -> bool:
    sharing = config.model_share_config
    return bool(
        is_weights_pre_processed()
        or config.load_config.load_format not in _CHECKPOINT_LOADERS
        or (sharing and sharing.export)
        or any(name.endswith(".preload.daemon") for name in list(sys.modules))
    )


def require_no_obstacle(layer: Any, config: Any) -> None:
    moe, offload, model = layer.moe_config, config.offload_config, config.model_config
    parallel = moe.moe_parallel_config
    reasons = {
        "it has LoRA adapters": moe.is_lora_enabled,
        "vLLM balances its experts over the ranks": parallel.enable_eplb,
        "its tokens are spread over the ranks": parallel.is_sequence_parallel
        or max(parallel.dp_size, parallel.pcp_size) > 1,
        "vLLM offloads weights": offload.uva.cpu_offload_gb
        or offload.prefetch.offload_group_size,
        "sleep mode would keep the memory of the loaded weights": (
            model and model.enable_cumem_allocator
        ),
        "its weights are stored or shared as vLLM's kernels read them": (
            _shares_kernel_weights(config)
        ),
        "its model has kernels of its own, which may read the weights": (
            (model and get_model_cls(model).__module__.startswith("vllm.models."))
            or type(layer).__name__ not in _LAYERS
            or type(moe) is not FusedMoEConfig
            or moe._defer_moe_finalize
        ),
        "additional_config is no dict": not isinstance(config.additional_config, dict),
        "it holds a shared expert": layer.expert_map_manager.num_fused_shared_experts,
        "this rank has none of its experts": not layer.local_num_experts,
    }
    for reason, holds in reasons.items():
        if holds:
            raise UnsupportedError(reason)
