"""Tiny models with all that llama.cpp needs around their expert blocks."""

from dataclasses import dataclass, field, replace

import numpy as np

from moec_testing.families import FAMILIES
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.models import MoeModel

HIDDEN, HEADS, HEAD, VOCABULARY, LAYERS = 128, 4, 32, 32, 2
TINY = FAMILIES["llama"]

KEYS = {
    "vocab_size": VOCABULARY,
    "context_length": 256,
    "feed_forward_length": TINY.width,
    "attention.head_count": HEADS,
    "attention.head_count_kv": HEADS,
    "attention.key_length": HEAD,
    "attention.value_length": HEAD,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "attention.layer_norm_epsilon": 1e-6,
}


def vectors(size, *names):
    return dict.fromkeys(names, (size,))


NORMS = vectors(HIDDEN, "attn_norm.weight", "ffn_norm.weight")
POST_NORMS = vectors(HIDDEN, "attn_norm.weight", "post_attention_norm.weight")
HEAD_NORMS = vectors(HEAD, "attn_q_norm.weight", "attn_k_norm.weight")
ATTENTION = {f"attn_{x}.weight": (HIDDEN, HIDDEN) for x in ("q", "k", "v", "output")}
PLAIN = NORMS | ATTENTION
LATENT_ATTENTION = NORMS | {
    "attn_q_a.weight": (32, HIDDEN),
    "attn_q_a_norm.weight": (32,),
    "attn_q_b.weight": (HIDDEN, 32),
    "attn_kv_a_mqa.weight": (32 + 16, HIDDEN),
    "attn_kv_a_norm.weight": (32,),
    "attn_kv_b.weight": (HEADS * (16 + HEAD), 32),
    "attn_output.weight": (HIDDEN, HIDDEN),
}
DENSE = {
    "ffn_gate.weight": (TINY.width, HIDDEN),
    "ffn_up.weight": (TINY.width, HIDDEN),
    "ffn_down.weight": (HIDDEN, TINY.width),
}
GATED_ATTENTION = (
    POST_NORMS | ATTENTION | HEAD_NORMS | {"attn_q.weight": (2 * HIDDEN, HIDDEN)}
)
DELTA_NET = POST_NORMS | {
    "attn_qkv.weight": (3 * 64, HIDDEN),
    "attn_gate.weight": (64, HIDDEN),
    "ssm_conv1d.weight": (3 * 64, 4),
    "ssm_dt.bias": (2,),
    "ssm_a": (2,),
    "ssm_alpha.weight": (2, HIDDEN),
    "ssm_beta.weight": (2, HIDDEN),
    "ssm_norm.weight": (32,),
    "ssm_out.weight": (HIDDEN, 64),
}
SSM_KEYS = {
    "ssm.conv_kernel": 4,
    "ssm.inner_size": 64,
    "ssm.state_size": 32,
    "ssm.time_step_rank": 2,
    "ssm.group_count": 2,
}


@dataclass(frozen=True)
class WholeModel:
    blocks: MoeModel
    others: dict = field(default_factory=lambda: PLAIN)
    """The shapes of each layer's tensors outside the block."""
    keys: dict = field(default_factory=dict)
    first: dict | None = None
    """The same for the first layer, if it differs."""

    @property
    def moe_layers(self):
        return range(self.blocks.dense_layers, LAYERS)

    def write(self, architecture, path):
        return write_gguf(path, *self.contents(architecture))

    def contents(self, architecture):
        keys = KEYS | dict(self.blocks.keys) | self.keys
        blocks = replace(
            self.blocks, architecture=architecture, layers=LAYERS, keys=keys
        )
        shapes = {
            "token_embd.weight": (VOCABULARY, HIDDEN),
            "output_norm.weight": (HIDDEN,),
            "output.weight": (VOCABULARY, HIDDEN),
        }
        for layer in range(LAYERS):
            others = self.first if layer == 0 and self.first else self.others
            shapes |= {f"blk.{layer}.{name}": shape for name, shape in others.items()}
        rng = np.random.default_rng(1)
        tensors = {name: Tensor.random("f32", s, rng) for name, s in shapes.items()}
        metadata = blocks.metadata() | {"tokenizer.ggml.model": "none"}
        return metadata, tensors | blocks.tensors()


WITH_SHARED = replace(TINY, shared_width=64, keys={"expert_shared_count": 1})
BIASED = replace(WITH_SHARED, selection_bias=True)

MODELS = {
    "llama": WholeModel(TINY),
    "qwen3moe": WholeModel(
        replace(TINY, experts=32, used=20, expert_scales=True), PLAIN | HEAD_NORMS
    ),
    "olmoe": WholeModel(TINY, PLAIN | vectors(HIDDEN, *HEAD_NORMS)),
    "qwen2moe": WholeModel(FAMILIES["qwen2moe"]),
    "qwen35moe": WholeModel(
        FAMILIES["qwen35moe"],
        GATED_ATTENTION,
        SSM_KEYS
        | {"full_attention_interval": 2, "rope.dimension_sections": [6, 5, 5, 0]},
        first=DELTA_NET,
    ),
    "gpt-oss": WholeModel(
        FAMILIES["gpt-oss"],
        POST_NORMS
        | ATTENTION
        | {"attn_sinks.weight": (HEADS,), "attn_output.bias": (HIDDEN,)},
        {"attention.sliding_window": 128},
    ),
    "deepseek2": WholeModel(
        FAMILIES["deepseek2"],
        LATENT_ATTENTION,
        {
            "expert_shared_count": 1,
            "attention.q_lora_rank": 32,
            "attention.kv_lora_rank": 32,
            "rope.dimension_count": 16,
        },
        first=LATENT_ATTENTION | DENSE,
    ),
    "glm4moe": WholeModel(
        BIASED, POST_NORMS | ATTENTION, {"expert_weights_norm": True}
    ),
    "llama4": WholeModel(FAMILIES["llama4"], keys={"interleave_moe_layer_step": 1}),
    "granitemoe": WholeModel(
        WITH_SHARED, keys={"logit_scale": 6.0, "residual_scale": 0.22}
    ),
    "ernie4_5-moe": WholeModel(BIASED, keys={"interleave_moe_layer_step": 1}),
    "hunyuan-moe": WholeModel(WITH_SHARED, PLAIN | HEAD_NORMS),
    "grok": WholeModel(
        replace(TINY, more_tensors=DENSE),
        PLAIN | vectors(HIDDEN, "attn_output_norm.weight", "post_ffw_norm.weight"),
    ),
    "smallthinker": WholeModel(TINY, keys={"expert_gating_func": 2}),
    "step35": WholeModel(
        FAMILIES["step35"],
        keys={
            "attention.sliding_window": 128,
            "attention.sliding_window_pattern": [False, True],
            "swiglu_clamp_exp": [0.7, 0.0],
            "swiglu_clamp_shexp": [0.0, 0.4],
        },
    ),
    "nemotron_h_moe": WholeModel(
        replace(FAMILIES["nemotron_h_moe"], dense_layers=1, expert_scales=False),
        vectors(HIDDEN, "attn_norm.weight"),
        SSM_KEYS
        | {"feed_forward_length": [0, 64], "attention.head_count_kv": [HEADS, 0]},
        first=vectors(HIDDEN, "attn_norm.weight") | ATTENTION,
    ),
}

# Its norms are inside the imported block, and outside the captured one.
GEMMA = WholeModel(
    replace(FAMILIES["gemma4"], merged_gate_up=False),
    POST_NORMS | ATTENTION | HEAD_NORMS | vectors(HIDDEN, "post_ffw_norm.weight"),
    {
        "attention.sliding_window": 128,
        "attention.sliding_window_pattern": [True, True],
        "attention.key_length_swa": HEAD,
        "attention.value_length_swa": HEAD,
        "embedding_length_per_layer_input": 0,
        "feed_forward_length": 96,
    },
)
