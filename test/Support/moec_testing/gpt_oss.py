"""A whole gpt-oss model with random weights, which llama.cpp can run."""

from dataclasses import replace

import numpy as np

from .gguf_writer import Tensor, Value
from .models import MoeModel

_HEAD, _HEADS, _SHARED_HEADS = 64, 64, 8


def mxfp4(
    blocks: MoeModel, vocabulary: int = 201_088
) -> tuple[dict[str, Value], dict[str, Tensor]]:
    """Metadata and tensors, with gpt-oss-120b's attention."""
    keys: dict[str, Value] = {
        "vocab_size": vocabulary,
        "context_length": 131_072,
        "feed_forward_length": blocks.width,
        "attention.head_count": _HEADS,
        "attention.head_count_kv": _SHARED_HEADS,
        "attention.key_length": _HEAD,
        "attention.value_length": _HEAD,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "attention.sliding_window": 128,
    }
    blocks = replace(blocks, weights="mxfp4", keys=keys)
    hidden = blocks.hidden
    rng = np.random.default_rng(1)
    ones = Tensor.of(np.ones(hidden))
    tensors = {
        "token_embd.weight": Tensor.random("q8_0", (vocabulary, hidden), rng, rms=1),
        "output_norm.weight": ones,
        "output.weight": Tensor.random("q8_0", (vocabulary, hidden), rng),
    }
    layer = {
        "attn_norm.weight": ones,
        "post_attention_norm.weight": ones,
        "attn_sinks.weight": Tensor.random("f32", (_HEADS,), rng),
    }
    for name, shape in (
        ("q", (_HEADS * _HEAD, hidden)),
        ("k", (_SHARED_HEADS * _HEAD, hidden)),
        ("v", (_SHARED_HEADS * _HEAD, hidden)),
        ("output", (hidden, _HEADS * _HEAD)),
    ):
        layer[f"attn_{name}.weight"] = Tensor.random("q8_0", shape, rng)
        layer[f"attn_{name}.bias"] = Tensor.random("f32", shape[:1], rng)
    for index in range(blocks.layers):
        tensors |= {f"blk.{index}.{name}": tensor for name, tensor in layer.items()}
    metadata = blocks.metadata() | {"tokenizer.ggml.model": "none"}
    return metadata, tensors | blocks.tensors()
