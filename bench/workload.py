"""The weights, inputs and routings that both sides of a comparison get."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from moec_testing.formats import FORMATS, Bytes, Format
from moec_testing.gguf_writer import Tensor
from moec_testing.models import REAL_SHAPES, MoeModel

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]

ROUTINGS = ("uniform", "skewed")
MAX_CALLS = 32
COLD_BYTES = 256 << 20
"""A weight is read again only after this many others: five times Hopper's L2."""


class _Hole(Tensor):
    """Takes no disk space: compiling never reads a tensor's data."""

    def write(self, file: BinaryIO) -> None:
        file.truncate(file.seek(self.size, 1))


@dataclass(frozen=True)
class Experts:
    """SwiGLU experts of one shape and format, without a router or shared expert."""

    shape_name: str
    model: MoeModel

    @staticmethod
    def parse(shape: str, weights: str) -> "Experts":
        """`shape` is a model's name, or HxExKxF."""
        if weights not in FORMATS:
            raise ValueError(f"unknown type '{weights}'; use {', '.join(FORMATS)}")
        if real := REAL_SHAPES.get(shape):
            sizes = [real.hidden, real.experts, real.used, real.width]
        else:
            sizes = [int(size) if size.isdigit() else 0 for size in shape.split("x")]
        if len(sizes) != 4 or 0 in sizes or sizes[2] > sizes[1]:
            names = ", ".join(REAL_SHAPES)
            raise ValueError(f"bad shape '{shape}'; use HxExKxF or one of {names}")
        hidden, experts, used, width = sizes
        if math.gcd(hidden, width) % FORMATS[weights].block_size:
            raise ValueError(f"the rows of {shape} are not whole {weights} blocks")
        model = MoeModel(hidden=hidden, experts=experts, used=used, width=width)
        return Experts(shape, replace(model, weights=weights))

    @property
    def name(self) -> str:
        return f"{self.shape_name}-{self.model.weights}"

    @property
    def format(self) -> Format:
        return FORMATS[self.model.weights]

    @property
    def expert_elements(self) -> int:
        return 3 * self.model.hidden * self.model.width

    @property
    def expert_bytes(self) -> int:
        return self.expert_elements // self.format.block_size * self.format.block_bytes

    @property
    def copies(self) -> int:
        """How often to load the layer, so that no cache holds what a call reads."""
        layer_bytes = self.expert_bytes * self.model.experts
        return min(math.ceil(COLD_BYTES / layer_bytes), MAX_CALLS)

    def write_header(self, path: Path) -> Path:
        holes = {
            name: _Hole(tensor.format, tensor.shape, tensor.blocks)
            for name, tensor in self.model.tensors().items()
        }
        return self.model.write(path, holes)

    def weights(self) -> dict[str, Bytes]:
        """The bytes of "gate", "up" and "down", each [experts, rows, row bytes]."""
        tensors = self.model.tensors()
        weights = {}
        for part in ("gate", "up", "down"):
            tensor = tensors[f"blk.0.ffn_{part}_exps.weight"]
            data = np.resize(tensor.blocks, tensor.size)
            weights[part] = data.reshape(*tensor.shape[:2], -1)
        return weights


@dataclass(frozen=True)
class Call:
    x: Floats
    ids: Ids
    route_weights: Floats


def make_calls(model: MoeModel, tokens: int, routing: str, count: int) -> list[Call]:
    """Calls whose experts are those that have waited longest since their last use."""
    rng = np.random.default_rng(tokens)
    rotation = rng.permutation(model.experts).astype(np.int32)
    ranks = np.arange(1, model.experts + 1)
    popularity = -np.log(ranks) if routing == "skewed" else 0.0  # Zipf's law.
    rows = rng.standard_normal((tokens + count, model.hidden), np.float32)
    calls = []
    for first in range(count):
        scores = popularity + rng.gumbel(size=(tokens, model.experts))
        drawn = np.argsort(-scores)[:, : model.used]
        distinct, renamed = np.unique(drawn, return_inverse=True)
        ids = rotation[renamed].reshape(drawn.shape)
        rotation = np.roll(rotation, -len(distinct))
        weights = rng.dirichlet(np.full(model.used, 4), tokens).astype(np.float32)
        calls.append(Call(rows[first : first + tokens], ids, weights))
    return calls
