"""A small trained MoE model from the hub, as the GGUF that llama.cpp expects."""

import json
import subprocess
from pathlib import Path

import numpy as np

from moec_testing.formats import FORMATS
from moec_testing.gguf_writer import Tensor, write_gguf

NAME = "ibm-granite/granite-3.1-1b-a400m-instruct"
NORMAL, CONTROL = 1, 3

SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}
FACTORS = {
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.scale": "attention_multiplier",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
    "rope.freq_base": "rope_theta",
}


def download():
    """Raises ImportError or OSError if the model cannot be had."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(NAME, allow_patterns=["*.json", "*.safetensors"]))


def describe_tokenizer(folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    names = {index: name for name, index in tokenizer["model"]["vocab"].items()}
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    ids = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]
    return {
        "model": "gpt2",
        "pre": "refact",
        "tokens": [added.get(i) or names[i] for i in ids],
        "token_type": [np.int32(CONTROL if i in added else NORMAL) for i in ids],
        "merges": [m if isinstance(m, str) else " ".join(m) for m in merges],
        "eos_token_id": config["eos_token_id"],
    }


def list_tensors(weights, config):
    def pair_halves(matrix, heads):
        """llama.cpp rotates neighbours, and transformers a head's two halves."""
        halves = matrix.reshape(heads, 2, -1, matrix.shape[1])
        return halves.transpose(1, 2).reshape(matrix.shape)

    yield "token_embd", weights["model.embed_tokens.weight"]
    yield "output_norm", weights["model.norm.weight"]
    for index in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{index}."
        own = {
            name.removeprefix(prefix).removesuffix(".weight"): weight
            for name, weight in weights.items()
            if name.startswith(prefix)
        }
        gate, up = own["block_sparse_moe.input_linear"].chunk(2, dim=1)
        heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
        for name, weight in {
            "attn_norm": own["input_layernorm"],
            "attn_q": pair_halves(own["self_attn.q_proj"], heads),
            "attn_k": pair_halves(own["self_attn.k_proj"], key_heads),
            "attn_v": own["self_attn.v_proj"],
            "attn_output": own["self_attn.o_proj"],
            "ffn_norm": own["post_attention_layernorm"],
            "ffn_gate_inp": own["block_sparse_moe.router.layer"],
            "ffn_gate_exps": gate,
            "ffn_up_exps": up,
            "ffn_down_exps": own["block_sparse_moe.output_linear"],
        }.items():
            yield f"blk.{index}.{name}", weight


def write_q4_k_m(folder, quantizer, path):
    import torch
    from safetensors.torch import load_file

    def encode(name, weight):
        if weight.ndim == 1 or name.endswith("gate_inp"):
            return Tensor.of(weight.float().numpy())
        data = weight.bfloat16().contiguous().view(torch.uint8).numpy()
        return Tensor(FORMATS["bf16"], tuple(weight.shape), data)

    config = json.loads((folder / "config.json").read_text())
    keys = {key: config[name] for key, name in SETTINGS.items()}
    keys |= {key: float(config[name]) for key, name in FACTORS.items()}
    metadata = {"general.architecture": "granitemoe"}
    metadata |= {f"granitemoe.{key}": value for key, value in keys.items()}
    for key, value in describe_tokenizer(folder, config).items():
        metadata[f"tokenizer.ggml.{key}"] = value
    weights = {}
    for shard in folder.glob("*.safetensors"):
        weights |= load_file(shard)
    tensors = {f"{n}.weight": encode(n, w) for n, w in list_tensors(weights, config)}
    whole = write_gguf(path.with_suffix(".bf16"), metadata, tensors)
    subprocess.run([quantizer, whole, path, "Q4_K_M"], check=True, capture_output=True)
    whole.unlink()
