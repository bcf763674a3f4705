"""One tiny model for each way in which architectures spell the block."""

from dataclasses import replace

from .gguf_writer import Value
from .models import MoeModel

_TINY = MoeModel(hidden=128, experts=8, used=3, width=64)
_SIGMOID: dict[str, Value] = {
    "expert_gating_func": 2,
    "expert_weights_norm": True,
    "expert_weights_scale": 2.5,
}
_EPSILON: dict[str, Value] = {"attention.layer_norm_rms_epsilon": 1e-6}
_GEMMA_GAINS = (
    "ffn_gate_inp.scale",
    "ffn_norm.weight",
    "pre_ffw_norm_2.weight",
    "post_ffw_norm_1.weight",
    "post_ffw_norm_2.weight",
)

FAMILIES = {
    name: replace(model, architecture=name)
    for name, model in {
        "llama": _TINY,
        "olmoe": _TINY,
        "qwen2moe": replace(_TINY, shared_width=96, shared_gate=True),
        "qwen35moe": replace(
            _TINY, merged_gate_up=True, shared_width=64, shared_gate=True
        ),
        "gpt-oss": replace(_TINY, biases=True, weights="mxfp4"),
        "deepseek2": replace(
            _TINY,
            experts=16,
            layers=2,
            dense_layers=1,
            selection_bias=True,
            shared_width=64,
            keys={**_SIGMOID, "expert_group_count": 4, "expert_group_used_count": 2},
        ),
        "deepseek4": replace(
            _TINY,
            selection_bias=True,
            shared_width=64,
            keys={**_SIGMOID, "expert_gating_func": 4, "swiglu_clamp_exp": [0.7]},
        ),
        "step35": replace(
            _TINY,
            shared_width=64,
            keys={"swiglu_clamp_exp": [0.7], "swiglu_clamp_shexp": [0.4]},
        ),
        "llama4": replace(_TINY, used=1, shared_width=64),
        "kimi-k3": replace(
            _TINY,
            latent=64,
            selection_bias=True,
            shared_width=64,
            more_tensors={"ffn_latent_norm.weight": (64,)},
            keys={
                **_SIGMOID,
                **_EPSILON,
                "activation.situ_beta": 0.8,
                "activation.situ_linear_beta": 1.5,
            },
        ),
        "nemotron_h_moe": replace(
            _TINY,
            gated=False,
            latent=64,
            selection_bias=True,
            shared_width=96,
            expert_scales=True,
            keys=_SIGMOID,
        ),
        "gemma4": replace(
            _TINY,
            merged_gate_up=True,
            expert_scales=True,
            keys=_EPSILON,
            more_tensors={
                "ffn_gate.weight": (96, 128),
                "ffn_up.weight": (96, 128),
                "ffn_down.weight": (128, 96),
                **dict.fromkeys(_GEMMA_GAINS, (128,)),
            },
        ),
        "cohere2moe": replace(_TINY, shared_width=64),
        "granite_swa": replace(
            _TINY,
            more_tensors={
                "ffn_up_shexp.weight": (128, 128),
                "ffn_down_shexp.weight": (128, 64),
            },
        ),
        "kolibri1": replace(
            _TINY, selection_bias=True, shared_width=64, keys={"expert_gating_func": 2}
        ),
        "inkling2": replace(
            _TINY,
            merged_gate_up=True,
            keys={"activation.situ_beta": 0.8, "activation.situ_linear_beta": 0.0},
        ),
        "nomic-bert-moe": replace(_TINY, gated=False),
    }.items()
}
