"""The weights, inputs and routings that every side of a comparison gets."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.peers.catalog import peers_of
from moec_testing.formats import FORMATS, Bytes, Format, encode_floats, random_blocks
from moec_testing.models import REAL_SHAPES, MoeModel

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
Activations = NDArray[Any]
"""f32, or the bits of bf16 as uint16."""
Weights = dict[str, Bytes]
"""The bytes of "gate", "up" and "down", each [experts, rows, row bytes]."""

FP8 = Format("e4m3_g128", ggml_type=-1, block_size=128, block_bytes=132)
"""An f32 scale and 128 codes. Here 128 rows share each scale, as in checkpoints."""
MXFP4 = FORMATS["mxfp4"]
TYPES = {**FORMATS, FP8.name: FP8, "mxfp4_a16": MXFP4}
"""The last has x and y in bf16, for the peers that take no f32."""
SHAPES = {
    **REAL_SHAPES,
    "qwen3-next": MoeModel(hidden=2048, experts=512, used=10, width=512),
    "glm-4.5-air": MoeModel(hidden=4096, experts=128, used=8, width=1408),
    "granite-4-tiny": MoeModel(hidden=1536, experts=64, used=6, width=512),
    "gemma-4-26b-a4b": MoeModel(hidden=2816, experts=128, used=8, width=704),
    "olmoe": MoeModel(hidden=2048, experts=64, used=8, width=1024),
}
ROUTINGS = ("uniform", "skewed")
MAX_CALLS = 32
COLD_BYTES = 256 << 20
"""A weight is read again only after this many others: five times Hopper's L2."""


def as_floats(values: Activations) -> Floats:
    if values.dtype == np.uint16:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values


def random_activations(shape: tuple[int, ...], type_name: str = "f32") -> Activations:
    """Repeats a prime number of values, so that no two rows are equal."""
    count = min(math.prod(shape), 1_000_003)
    pool: Activations = np.random.default_rng(0).standard_normal(count, np.float32)
    if type_name == "bf16":
        pool = encode_floats(pool, "bf16").view(np.uint16)
    return np.resize(pool, shape)


def random_matrices(form: Format, shapes: dict[str, tuple[int, int, int]]) -> Weights:
    """Stacks of one size, which share memory: each starts at another block."""
    rng = np.random.default_rng(0)
    first = next(iter(shapes.values()))
    blocks, shift = math.prod(first) // form.block_size, 4032
    period = 65_521 if form.is_quantized else 2_097_143
    pool = random_blocks(form, period, first[-1] ** -0.5, rng)
    tiled = np.resize(pool, (blocks + shift * len(shapes), form.block_bytes))
    return {
        name: tiled[i * shift :][:blocks].reshape(*shape[:2], -1)
        for i, (name, shape) in enumerate(shapes.items())
    }


def _random_fp8(shape: tuple[int, int, int], rng: np.random.Generator) -> Bytes:
    experts, rows, columns = shape
    size, rms = FP8.block_size, 100
    codes = rms * rng.standard_normal((8191, FP8.block_bytes), np.float32)
    grid = (experts, rows // size, size, columns // size, FP8.block_bytes)
    blocks = np.resize(encode_floats(codes, "f8_e4m3"), grid)
    scales = rng.uniform(0.5, 1.5, (experts, rows // size, 1, columns // size))
    blocks.view(np.float32)[..., 0] = scales / rms / columns**0.5
    return blocks.reshape(experts, rows, -1)


@dataclass(frozen=True)
class Call:
    x: Activations
    ids: Ids
    route_weights: Floats


@dataclass(frozen=True)
class Experts:
    """SwiGLU experts of one shape and format, without a router or shared expert."""

    shape_name: str
    model: MoeModel
    type_name: str

    @staticmethod
    def parse(shape: str, weights: str) -> "Experts":
        """`shape` is a model's name, or HxExKxF."""
        if weights not in TYPES:
            raise ValueError(f"unknown type '{weights}'; use {', '.join(TYPES)}")
        if shape in SHAPES:
            return Experts(shape, SHAPES[shape], weights)
        sizes = [int(size) if size.isdecimal() else 0 for size in shape.split("x")]
        if len(sizes) != 4 or 0 in sizes or sizes[2] > sizes[1]:
            names = ", ".join(SHAPES)
            raise ValueError(f"bad shape '{shape}'; use HxExKxF or one of {names}")
        hidden, experts, used, width = sizes
        model = MoeModel(hidden=hidden, experts=experts, used=used, width=width)
        return Experts(shape, model, weights)

    @property
    def format(self) -> Format:
        return TYPES[self.type_name]

    @property
    def name(self) -> str:
        return f"{self.shape_name}-{self.type_name}"

    @property
    def has_whole_blocks(self) -> bool:
        widths = math.gcd(self.model.hidden, self.model.width)
        return widths % self.format.block_size == 0

    @property
    def peers(self) -> tuple[str, ...]:
        return peers_of(self.type_name)

    @property
    def activations(self) -> str:
        """The type of x and y, which is the peers'."""
        return "f32" if "ggml" in self.peers else "bf16"

    @property
    def shapes(self) -> dict[str, tuple[int, int, int]]:
        model = self.model
        inward = (model.experts, model.width, model.hidden)
        outward = (model.experts, model.hidden, model.width)
        return {"gate": inward, "up": inward, "down": outward}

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

    def weights(self) -> Weights:
        if self.format != FP8:
            return random_matrices(self.format, self.shapes)
        rng = np.random.default_rng(0)
        return {part: _random_fp8(shape, rng) for part, shape in self.shapes.items()}

    def count_calls(self, tokens: int) -> int:
        """Short calls come in numbers, which hides the cost of starting a graph."""
        touched = min(tokens * self.model.used, self.model.experts)
        enough = math.ceil(8 * COLD_BYTES / (touched * self.expert_bytes))
        return max(min(enough, 2048 // tokens, MAX_CALLS), self.copies)

    def calls(self, rows: Activations, tokens: int, routing: str) -> list[Call]:
        """Calls whose experts are those that have waited longest since their last
        use. Their inputs are windows of `rows`."""
        model = self.model
        rng = np.random.default_rng(tokens)
        rotation = rng.permutation(model.experts).astype(np.int32)
        ranks = np.arange(1, model.experts + 1)
        popularity = -np.log(ranks) if routing == "skewed" else 0.0  # Zipf's law.
        calls = []
        for first in range(self.count_calls(tokens)):
            scores = popularity + rng.gumbel(size=(tokens, model.experts))
            drawn = np.argsort(-scores)[:, : model.used]
            distinct, renamed = np.unique(drawn, return_inverse=True)
            ids = rotation[renamed].reshape(drawn.shape)
            rotation = np.roll(rotation, -len(distinct))
            weights = rng.dirichlet(np.full(model.used, 4), tokens).astype(np.float32)
            calls.append(Call(rows[first : first + tokens], ids, weights))
        return calls
