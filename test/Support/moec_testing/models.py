"""Models that hold only MoE blocks, with random weights of realistic scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .gguf_writer import Tensor, Value, write_gguf


@dataclass(frozen=True)
class MoeModel:
    architecture: str = "qwen3moe"
    hidden: int = 256
    experts: int = 8
    used: int = 2
    width: int = 256
    layers: int = 1
    dense_layers: int = 0
    """How many of the layers come first and have no experts."""
    weights: str = "q8_0"
    """The experts' format."""
    formats: Mapping[str, str] = field(default_factory=dict)
    """Exceptions, by part of a name: "ffn_down", "blk.1.ffn_up_exps"."""
    gated: bool = True
    merged_gate_up: bool = False
    biases: bool = False
    expert_scales: bool = False
    selection_bias: bool = False
    shared_width: int = 0
    shared_gate: bool = False
    latent: int = 0
    keys: Mapping[str, Value] = field(default_factory=dict)
    """More metadata, without the architecture's prefix."""
    more_tensors: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The shapes of each layer's other tensors, named without "blk.N."."""
    seed: int = 0

    def metadata(self) -> dict[str, Value]:
        keys: dict[str, Value] = {
            "block_count": self.layers,
            "embedding_length": self.hidden,
            "expert_count": self.experts,
            "expert_used_count": self.used,
            "expert_feed_forward_length": self.width,
        }
        if self.dense_layers:
            keys["leading_dense_block_count"] = self.dense_layers
        if self.shared_width:
            keys["expert_shared_feed_forward_length"] = self.shared_width
        if self.latent:
            keys["moe_latent_size"] = self.latent
        keys.update(self.keys)
        return {
            "general.architecture": self.architecture,
            **{f"{self.architecture}.{key}": value for key, value in keys.items()},
        }

    def tensors(self) -> dict[str, Tensor]:
        rng = np.random.default_rng(self.seed)
        tensors = {}
        for layer in range(self.dense_layers, self.layers):
            for suffix, shape in self._shapes().items():
                name = f"blk.{layer}.{suffix}"
                tensors[name] = self._random_tensor(name, shape, rng)
        return tensors

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Floats as they are, and other formats as their bytes."""
        return {
            name: tensor.blocks.reshape(*tensor.shape[:-1], -1).view(
                np.float32 if tensor.format.name == "f32" else np.uint8
            )
            for name, tensor in self.tensors().items()
        }

    def write(self, path: Path, tensors: Mapping[str, Tensor] | None = None) -> Path:
        """`tensors` are added to the random ones, or replace them."""
        return write_gguf(path, self.metadata(), {**self.tensors(), **(tensors or {})})

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        hidden, experts, shared = self.hidden, self.experts, self.shared_width
        inner = self.latent or hidden
        inputs = ["gate", "up"] if self.gated else ["up"]
        matrices = (
            {"gate_up": (2 * self.width, inner)}
            if self.merged_gate_up
            else dict.fromkeys(inputs, (self.width, inner))
        ) | {"down": (inner, self.width)}

        shapes: dict[str, tuple[int, ...]] = {"ffn_gate_inp.weight": (experts, hidden)}
        for part, (rows, columns) in matrices.items():
            shapes[f"ffn_{part}_exps.weight"] = (experts, rows, columns)
            if self.biases:
                shapes[f"ffn_{part}_exps.bias"] = (experts, rows)
            if self.expert_scales:
                shapes[f"ffn_{part}_exps.scale"] = (experts,)
        if self.biases:
            shapes["ffn_gate_inp.bias"] = (experts,)
        if self.selection_bias:
            shapes["exp_probs_b.bias"] = (experts,)
        if shared:
            shapes |= {f"ffn_{part}_shexp.weight": (shared, hidden) for part in inputs}
            shapes["ffn_down_shexp.weight"] = (hidden, shared)
        if self.shared_gate:
            shapes["ffn_gate_inp_shexp.weight"] = (hidden,)
        if self.latent:
            shapes["ffn_latent_down.weight"] = (inner, hidden)
            shapes["ffn_latent_up.weight"] = (hidden, inner)
        return shapes | dict(self.more_tensors)

    def _random_tensor(
        self, name: str, shape: tuple[int, ...], rng: np.random.Generator
    ) -> Tensor:
        if name.endswith(".scale") or "norm" in name:
            return Tensor.of(rng.uniform(0.5, 1.5, shape))
        if name.endswith(".bias"):
            return Tensor.random("f32", shape, rng, rms=0.2)
        default = "f32" if "ffn_gate_inp" in name else self.weights
        exceptions = (form for part, form in self.formats.items() if part in name)
        return Tensor.random(next(exceptions, default), shape, rng)


REAL_SHAPES = {
    "qwen3-30b-a3b": MoeModel("qwen3moe", 2048, 128, 8, 768),
    "qwen3.5-35b-a3b": MoeModel(
        "qwen35moe", 2048, 256, 8, 512, shared_width=512, shared_gate=True
    ),
    "mixtral-8x7b": MoeModel("llama", 4096, 8, 2, 14336),
    "gpt-oss-20b": MoeModel("gpt-oss", 2880, 32, 4, 2880, biases=True),
    "llama-4-scout": MoeModel("llama4", 5120, 16, 1, 8192, shared_width=8192),
}
