"""A whole Qwen3 MoE model with random weights, which llama.cpp can run."""

from dataclasses import replace

import numpy as np

from .gguf_writer import Tensor, Value
from .models import MoeModel

_HEAD = 128


def _gets_more_bits(layer: int, layers: int) -> bool:
    """llama-quantize's choice for Q4_K_M."""
    eighth = layers // 8
    return layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2


def q4_k_m(
    blocks: MoeModel, vocabulary: int = 151_936
) -> tuple[dict[str, Value], dict[str, Tensor]]:
    """Metadata and tensors, with attention in Qwen3-30B-A3B's proportions."""
    hidden = blocks.hidden
    heads = 2 * hidden // _HEAD
    shared_heads = max(heads // 8, 1)
    finer = [i for i in range(blocks.layers) if _gets_more_bits(i, blocks.layers)]
    blocks = replace(
        blocks,
        weights="q4_k",
        formats={f"blk.{layer}.ffn_down": "q6_k" for layer in finer},
        keys={
            "vocab_size": vocabulary,
            "context_length": 40_960,
            "feed_forward_length": 3 * hidden,
            "attention.head_count": heads,
            "attention.head_count_kv": shared_heads,
            "attention.key_length": _HEAD,
            "attention.value_length": _HEAD,
            "attention.layer_norm_rms_epsilon": 1e-6,
        },
    )

    rng = np.random.default_rng(1)
    tensors = {
        "token_embd.weight": Tensor.random("q4_k", (vocabulary, hidden), rng, rms=1),
        "output_norm.weight": Tensor.of(np.ones(hidden)),
        "output.weight": Tensor.random("q6_k", (vocabulary, hidden), rng),
    }
    norms = {"attn": hidden, "ffn": hidden, "attn_q": _HEAD, "attn_k": _HEAD}
    for layer in range(blocks.layers):
        for name, size in norms.items():
            tensors[f"blk.{layer}.{name}_norm.weight"] = Tensor.of(np.ones(size))
        for name, form, shape in (
            ("q", "q4_k", (heads * _HEAD, hidden)),
            ("k", "q4_k", (shared_heads * _HEAD, hidden)),
            ("v", "q6_k" if layer in finer else "q4_k", (shared_heads * _HEAD, hidden)),
            ("output", "q4_k", (hidden, heads * _HEAD)),
        ):
            tensors[f"blk.{layer}.attn_{name}.weight"] = Tensor.random(form, shape, rng)
    metadata: dict[str, Value] = blocks.metadata() | {
        "tokenizer.ggml.model": "none",
        "general.file_type": 15,
    }
    return metadata, tensors | blocks.tensors()
