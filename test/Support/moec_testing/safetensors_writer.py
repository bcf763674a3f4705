"""Writes safetensors files and Hugging Face folders, with numpy alone."""

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class Stored:
    """An array under a safetensors type, which numpy need not have."""

    dtype: str
    array: NDArray[Any]


def store_floats(values: NDArray[Any], dtype: str) -> tuple[Stored, NDArray[Any]]:
    """Also gives the values that are left after rounding, in float64."""
    if dtype == "BF16":
        bits = np.asarray(values, np.float32).view(np.uint32) & np.uint32(0xFFFF0000)
        stored = Stored(dtype, (bits >> 16).astype(np.uint16))
        return stored, bits.view(np.float32).astype(np.float64)
    if dtype == "F8_E8M0":
        exponents = np.round(np.log2(values))
        return Stored(dtype, (exponents + 127).astype(np.uint8)), 2.0**exponents
    rounded = values.astype({"F32": np.float32, "F16": np.float16}[dtype])
    return Stored(dtype, rounded), rounded.astype(np.float64)


def join_safetensors(header: Mapping[str, Any], data: bytes) -> bytes:
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def split_safetensors(contents: bytes) -> tuple[dict[str, Any], bytes]:
    end = 8 + int.from_bytes(contents[:8], "little")
    return json.loads(contents[8:end]), contents[end:]


def encode_safetensors(tensors: Mapping[str, Stored]) -> bytes:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.array.nbytes
        header[name] = {
            "dtype": tensor.dtype,
            "shape": tensor.array.shape,
            "data_offsets": [start, end],
        }
    data = b"".join(tensor.array.tobytes() for tensor in tensors.values())
    return join_safetensors(header, data)


def write_folder(
    folder: Path,
    config: Mapping[str, Any],
    tensors: Mapping[str, Stored],
    shards: int = 1,
) -> Path:
    """Tensors are dealt out in turn, so that codes and their scales part."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    if shards == 1:
        (folder / "model.safetensors").write_bytes(encode_safetensors(tensors))
        return folder
    weight_map = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        names = list(tensors)[shard::shards]
        (folder / file).write_bytes(encode_safetensors({n: tensors[n] for n in names}))
        weight_map.update(dict.fromkeys(names, file))
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    return folder
