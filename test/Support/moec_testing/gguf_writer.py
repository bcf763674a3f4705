"""Writes GGUF files, where the `gguf` package may not be installed."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from .formats import FORMATS, Bytes, Format, encode_floats, random_blocks

Scalar = bool | int | float | str | np.uint16 | np.int32
Value = Scalar | Sequence[Scalar]

_ALIGNMENT = 32
_STRING = 8
_ARRAY = 9
_NUMBERS: dict[type, tuple[int, str]] = {
    np.uint16: (2, "<H"),
    int: (4, "<I"),
    np.int32: (5, "<i"),
    float: (6, "<f"),
    bool: (7, "<?"),
}


@dataclass(frozen=True)
class Tensor:
    format: Format
    shape: tuple[int, ...]
    """Slowest dimension first."""
    blocks: Bytes
    """Repeated until the tensor is full."""

    @staticmethod
    def of(values: ArrayLike, name: str = "f32") -> "Tensor":
        array = np.asarray(values, np.float32)
        return Tensor(FORMATS[name], array.shape, encode_floats(array, name))

    @staticmethod
    def of_integers(values: ArrayLike) -> "Tensor":
        array = np.ascontiguousarray(values, np.int32)
        return Tensor(Format("i32", 26, 1, 4), array.shape, array.view(np.uint8))

    @staticmethod
    def random(
        name: str,
        shape: tuple[int, ...],
        rng: np.random.Generator,
        rms: float | None = None,
    ) -> "Tensor":
        """By default, weights that keep the magnitude of what they multiply."""
        form = FORMATS[name]
        if shape[-1] % form.block_size:
            raise ValueError(f"{name} needs rows of a multiple of {form.block_size}")
        # A large tensor repeats a prime number of blocks: it is quick to make,
        # and a wrong row, expert or wrapped offset still reads other values.
        period = 65_521 if form.is_quantized else 2_097_143
        count = min(math.prod(shape) // form.block_size, period)
        blocks = random_blocks(form, count, rms or shape[-1] ** -0.5, rng)
        return Tensor(form, shape, blocks)

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) // self.format.block_size * self.format.block_bytes

    def write(self, file: BinaryIO) -> None:
        data = self.blocks.tobytes()
        for start in range(0, self.size, max(len(data), 1)):
            file.write(data[: self.size - start])


def _string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _encode(value: Value) -> tuple[int, bytes]:
    if isinstance(value, str):
        return _STRING, _string(value)
    if isinstance(value, Sequence):
        types, parts = zip(*map(_encode, value), strict=True)
        return _ARRAY, struct.pack("<IQ", types[0], len(value)) + b"".join(parts)
    kind, layout = _NUMBERS[type(value)]
    return kind, struct.pack(layout, value)


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def write_gguf(
    path: Path,
    metadata: Mapping[str, Value],
    tensors: Mapping[str, Tensor],
    sparse: bool = False,
) -> Path:
    """A `sparse` file has a hole where the tensors' data would be."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        kind, data = _encode(value)
        header += _string(key) + struct.pack("<I", kind) + data
    offset = 0
    for name, tensor in tensors.items():
        rank = len(tensor.shape)
        header += _string(name) + struct.pack(f"<I{rank}Q", rank, *tensor.shape[::-1])
        header += struct.pack("<IQ", tensor.format.ggml_type, offset)
        offset += tensor.size + len(_padding(tensor.size))

    with path.open("wb") as file:
        file.write(header + _padding(len(header)))
        if sparse:
            file.truncate(file.tell() + offset)
            return path
        for tensor in tensors.values():
            tensor.write(file)
            file.write(_padding(tensor.size))
    return path


def write_split_gguf(
    path: Path, metadata: Mapping[str, Value], tensors: Mapping[str, Tensor], count: int
) -> list[Path]:
    """Deals the tensors out to `count` shards, named as gguf-split names them."""
    shards = []
    for index in range(count):
        split: dict[str, Value] = {
            "split.no": np.uint16(index),
            "split.count": np.uint16(count),
            "split.tensors.count": np.int32(len(tensors)),
        }
        shards.append(
            write_gguf(
                path.with_name(f"{path.stem}-{index + 1:05}-of-{count:05}.gguf"),
                {**metadata, **split} if index == 0 else split,
                dict(list(tensors.items())[index::count]),
            )
        )
    return shards
