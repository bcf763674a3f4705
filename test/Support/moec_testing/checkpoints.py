"""Random Hugging Face models, with their expert block in numpy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .checkpoint_formats import Array, Floats, Shape, Storage
from .safetensors_writer import Stored, write_folder

BLOCK = "model.layers.0.mlp."


def _sigmoid(values: Array) -> Array:
    result: Array = (1 + np.tanh(values / 2)) / 2
    return result


@dataclass
class Checkpoint:
    """One layer of Qwen3-Next, Qwen3-VL or gpt-oss. Tests may edit `config` and
    `tensors` before they write it."""

    storage: Storage = Floats()  # noqa: RUF009
    model_type: str = "qwen3_next"
    fused: bool = False
    hidden: int = 256
    width: int = 128
    experts: int = 4
    used: int = 2
    seed: int = 1

    def __post_init__(self) -> None:
        self.tensors: dict[str, Stored] = {}
        self._rng = np.random.default_rng(self.seed)
        self._is_oss = self.model_type == "gpt_oss"
        self._has_shared = self.model_type not in ("gpt_oss", "qwen3_vl_moe")
        self.config: dict[str, Any] = {
            "model_type": self.model_type,
            "num_hidden_layers": 1,
            "hidden_size": self.hidden,
            "num_local_experts": self.experts,
            "num_experts_per_tok": self.used,
        }
        if self.storage.config():
            self.config["quantization_config"] = self.storage.config()
        if self._is_oss:
            self._add_gpt_oss()
        else:
            self._add_qwen()

    def write(self, folder: Path, shards: int = 1) -> Path:
        return write_folder(folder, self.config, self.tensors, shards)

    def forward(self, x: Array) -> dict[str, Array]:
        """The block's outputs, in float64."""
        logits = x @ self._router.T + (self._router_bias if self._is_oss else 0)
        ids = np.argsort(-logits, kind="stable")[:, : self.used]
        weights = np.exp(np.take_along_axis(logits, ids, -1))
        weights /= weights.sum(-1, keepdims=True)
        y = self.routed(x, ids, weights)
        if self._has_shared:
            y += _sigmoid(x @ self._shared_gate.T) * self._swiglu(x, *self._shared)
        return {"y": y, "ids": ids}

    def routed(self, x: Array, ids: Array, weights: Array) -> Array:
        outputs = np.stack([self._expert(e, x) for e in range(self.experts)], 1)
        chosen = np.take_along_axis(outputs, ids[..., None], 1)
        y: Array = (chosen * weights[..., None]).sum(1)
        return y

    def _add(self, name: str, shape: Shape, storage: Storage | None = None) -> Array:
        tensors, values = (storage or Floats()).make(BLOCK + name, shape, self._rng)
        self.tensors.update(tensors)
        return values

    def _add_mlp(self, module: str) -> list[Array]:
        inward = (self.width, self.hidden)
        return [
            self._add(f"{module}.{role}_proj.weight", shape, self.storage)
            for role, shape in {
                "gate": inward,
                "up": inward,
                "down": inward[::-1],
            }.items()
        ]

    def _add_fused(self) -> tuple[Array, Array]:
        both = (self.experts, 2 * self.width, self.hidden)
        down = (self.experts, self.hidden, self.width)
        return (
            self._add("experts.gate_up_proj", both, self.storage),
            self._add("experts.down_proj", down, self.storage),
        )

    def _add_qwen(self) -> None:
        self.config["moe_intermediate_size"] = self.width
        self.config["shared_expert_intermediate_size"] = self.width
        self._router = self._add("gate.weight", (self.experts, self.hidden))
        if self._has_shared:
            self._shared_gate = self._add("shared_expert_gate.weight", (1, self.hidden))
            self._shared = self._add_mlp("shared_expert")
        if self.fused:
            pairs = zip(*self._add_fused(), strict=True)
            self._experts = [[*np.split(both, 2), down] for both, down in pairs]
        else:
            self._experts = [self._add_mlp(f"experts.{e}") for e in range(self.experts)]

    def _add_gpt_oss(self) -> None:
        self.config["intermediate_size"] = self.width
        self._router = self._add("router.weight", (self.experts, self.hidden))
        self._router_bias = self._add("router.bias", (self.experts,))
        parts = [
            *self._add_fused(),
            self._add("experts.gate_up_proj_bias", (self.experts, 2 * self.width)),
            self._add("experts.down_proj_bias", (self.experts, self.hidden)),
        ]
        self._experts = [list(expert) for expert in zip(*parts, strict=True)]
        for name, tensor in self.tensors.items():
            if name.endswith("_proj"):
                self.tensors[name] = Stored(tensor.dtype, tensor.array.swapaxes(1, 2))

    def _expert(self, expert: int, x: Array) -> Array:
        if not self._is_oss:
            return self._swiglu(x, *self._experts[expert])
        both, down, both_bias, down_bias = self._experts[expert]
        inner = x @ both.T + both_bias
        gate, up = np.minimum(inner[:, 0::2], 7), inner[:, 1::2].clip(-7, 7)
        result: Array = (gate * _sigmoid(1.702 * gate) * (up + 1)) @ down.T + down_bias
        return result

    @staticmethod
    def _swiglu(x: Array, gate: Array, up: Array, down: Array) -> Array:
        inner = x @ gate.T
        result: Array = (inner * _sigmoid(inner) * (x @ up.T)) @ down.T
        return result
