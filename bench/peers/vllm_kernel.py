"""Takes the Triton fused-MoE kernel and its tuned configurations from a vLLM
installation or unpacked wheel, without importing vLLM."""

import ast
import json
from functools import cache
from pathlib import Path
from typing import Any

from bench.kernels.native import BenchError
from bench.kernels.workload import FP8, Experts
from bench.peers.catalog import find_in_vllm

Config = dict[str, int]

_FIELDS = (
    *("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M"),
    *("num_warps", "num_stages"),
)
# By the most rows that an average expert gets. These are the configurations that
# vLLM's tables and defaults name most often for Hopper.
_BF16 = {
    8: [
        (16, 32, 256, 1, 4, 3),
        (16, 64, 128, 1, 4, 4),
        (16, 64, 256, 1, 4, 3),
        (16, 128, 128, 1, 4, 4),
    ],
    32: [
        (16, 128, 128, 1, 4, 4),
        (32, 128, 128, 1, 4, 3),
        (64, 128, 64, 1, 4, 3),
        (64, 128, 128, 16, 4, 3),
    ],
    None: [
        (64, 128, 64, 1, 4, 3),
        (64, 256, 64, 16, 8, 4),
        (128, 128, 64, 16, 8, 3),
        (128, 256, 64, 1, 8, 4),
        (128, 256, 64, 16, 8, 4),
    ],
}
_FP8 = {
    8: [
        (16, 64, 128, 1, 4, 4),
        (16, 64, 128, 1, 4, 8),
        (16, 128, 128, 1, 4, 3),
        (16, 128, 128, 1, 4, 5),
    ],
    32: [(16, 128, 128, 1, 4, 3), (32, 128, 128, 32, 4, 3), (64, 128, 128, 16, 4, 4)],
    None: [
        (64, 128, 128, 16, 4, 4),
        (64, 128, 128, 32, 4, 3),
        (128, 128, 128, 16, 8, 4),
    ],
}


def find_sources(named: Path | None) -> Path:
    return find_in_vllm(named, "model_executor/layers/fused_moe/fused_moe.py").parent


@cache
def load_kernel(sources: Path) -> Any:
    """Evaluates the file's Triton functions, and nothing else of it."""
    import triton
    import triton.language as tl

    path = sources.resolve() / "fused_moe.py"
    module = ast.parse(path.read_text())
    module.body = [
        node
        for node in module.body
        if isinstance(node, ast.FunctionDef)
        and any("triton.jit" in ast.unparse(mark) for mark in node.decorator_list)
    ]
    names: dict[str, Any] = {"__name__": "fused_moe", "triton": triton, "tl": tl}
    exec(compile(module, path, "exec"), names)
    if "fused_moe_kernel" not in names:
        raise BenchError(f"{path} has no fused_moe_kernel")
    return names["fused_moe_kernel"]


def _shipped(sources: Path, experts: Experts, tokens: int) -> list[Config]:
    """What vLLM itself would use on an H100 or an H200."""
    model = experts.model
    kind = ",dtype=fp8_w8a8,block_shape=[128,128]" if experts.format == FP8 else ""
    configs = []
    for card in ("NVIDIA_H100_80GB_HBM3", "NVIDIA_H200"):
        name = f"E={model.experts},N={model.width},device_name={card}{kind}.json"
        if (path := sources / "configs" / name).is_file():
            table = json.loads(path.read_text())
            sizes = filter(str.isdecimal, table)
            configs.append(table[min(sizes, key=lambda size: abs(int(size) - tokens))])
    return configs


def candidates(sources: Path, experts: Experts, tokens: int) -> list[Config]:
    rows = tokens * experts.model.used / experts.model.experts
    table = _FP8 if experts.format == FP8 else _BF16
    usual = next(table[most] for most in table if most is None or rows <= most)
    configs: list[Config] = []
    for config in (
        *_shipped(sources, experts, tokens),
        *(dict(zip(_FIELDS, values, strict=True)) for values in usual),
    ):
        if experts.format == FP8:
            config["BLOCK_SIZE_K"] = min(config["BLOCK_SIZE_K"], FP8.block_size)
        config = {key: config[key] for key in (*_FIELDS, "USE_TMA") if key in config}
        if config not in configs:
            configs.append(config)
    return configs


def describe(config: Config) -> str:
    return "{}x{}x{}, group {}, {} warps, {} stages".format(*config.values())
