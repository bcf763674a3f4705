"""Writes small valid inputs for each fuzzer into FOLDER/NAME."""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from moec_testing.checkpoint_formats import (
    Floats,
    Fp8,
    Int4,
    Mxfp4,
    PackedInt4,
    Storage,
)
from moec_testing.checkpoints import Checkpoint
from moec_testing.models import MoeModel
from moec_testing.safetensors_writer import encode_safetensors

SCHEMA = Path(__file__).resolve().parents[2] / "lib/Artifact/artifact.fbs"


def gguf(scratch: Path) -> Iterator[bytes]:
    for weights in ("q4_0", "mxfp4", "bf16"):
        model = MoeModel(hidden=32, width=32, experts=2, used=1, weights=weights)
        yield model.write(scratch / "model.gguf").read_bytes()


def safetensors(_: Path) -> Iterator[bytes]:
    kinds: list[tuple[Storage, str, bool, int]] = [
        (Floats("F32"), "qwen3_next", False, 2),
        (Floats("F16"), "qwen3_next", True, 3),
        (Floats("BF16"), "gpt_oss", True, 3),
        (Mxfp4(), "gpt_oss", True, 32),
        (Fp8(), "qwen3_next", True, 32),
        (Fp8((8, 32), "F8_E8M0"), "qwen3_next", False, 32),
        (Int4("gptq", -1), "qwen3_next", False, 32),
        (Int4("awq", 32), "qwen3_next", False, 32),
        (PackedInt4(32, symmetric=False), "qwen3_next", False, 32),
    ]
    for storage, model_type, fused, size in kinds:
        model = Checkpoint(storage, model_type, fused, size, size, experts=1, used=1)
        index = {"weight_map": dict.fromkeys(model.tensors, "shard")}
        texts = [json.dumps(model.config), json.dumps(index) if size == 2 else "", ""]
        yield "\0".join(texts).encode() + encode_safetensors(model.tensors)
        if size == 2:
            router = {"n_group": 1, "routed_scaling_factor": 2.5, "x": float("inf")}
            text = {**model.config, **router, "model_type": "deepseek_v3"}
            dense = {"model.layers.0.a": next(iter(model.tensors.values()))}
            config = json.dumps({"text_config": text})
            yield config.encode() + b"\0\0" + encode_safetensors(dense)


def npy(_: Path) -> Iterator[bytes]:
    values = np.arange(12).reshape(2, 2, 3)
    for kind, version in {"<f2": 1, ">f4": 2, "<f8": 3, "<i8": 1, "u1": 1}.items():
        for array in (values[0], np.asfortranarray(values), values[:0]):
            file = io.BytesIO()
            np.lib.format.write_array(file, array.astype(kind), (version, 0))
            yield file.getvalue()


def _describe_program() -> dict[str, Any]:
    grid = {"per_token": 2, "divisor": 8, "multiplier": 3, "fixed": 1}
    size = {"fixed": 16, "per_token": 32}
    operands = [
        {"space": space, "access": access, "index": 0}
        for space, access in (("Input", "Read"), ("Region", "Scratch"))
    ]
    plan = {
        "regions": [{"name": "r", "offset": size, "size": size}],
        "launches": [{"grid": grid, "operands": operands}],
    }
    packing = {"grid": grid, "slabs": 2, "packed_slab_bytes": 256}
    return {
        "inputs": [{"name": "x", "type": "BF16", "shape": [-1, 32]}],
        "outputs": [{"name": "y", "shape": [-1, 32]}],
        "weights": [
            {"format": "q4_0", "shape": [2, 8, 32], "packing": packing},
            {"format": "i32", "shape": [2], "slice": {"first": 1, "experts": 4}},
        ],
        "variants": [
            {"min_tokens": 1, "max_tokens": 4, **plan},
            {"min_tokens": 5, "max_tokens": 16, **plan},
        ],
        "chunk_tokens": 16,
        "workspace": {"fixed": 32, "per_token": 64},
    }


def artifact(scratch: Path) -> Iterator[bytes]:
    for target, kind in {"cpu": "SharedObject", "sm_90a": "Cubin"}.items():
        executable = {
            "target": target,
            "features": ["avx2"],
            "code_kind": kind,
            "code": [1, 2, 3, 4],
            "kernels": [{"name": "k", "operand_count": 2, "threads": 32}],
            "programs": [_describe_program()],
            "layers": [{"index": index, "tensors": ["a", "b"]} for index in (0, 3)],
        }
        root = {"producer": "seed", "max_tokens": 64, "executables": [executable]}
        (source := scratch / "seed.json").write_text(json.dumps(root))
        subprocess.run(["flatc", "--binary", "-o", scratch, SCHEMA, source], check=True)
        # The fuzzer fills in the checksum and the length.
        header = b"\x89MOE\r\n\x1a\n\1".ljust(24, b"\0")
        yield header + (scratch / "seed.bin").read_bytes()


if __name__ == "__main__":
    for make in (artifact, gguf, npy, safetensors):
        (folder := Path(sys.argv[1], make.__name__)).mkdir(parents=True)
        with tempfile.TemporaryDirectory() as temporary:
            for number, seed in enumerate(make(Path(temporary))):
                (folder / str(number)).write_bytes(seed)
