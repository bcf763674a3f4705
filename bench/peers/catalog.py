"""Which peer serves which weights, and where vLLM's wheel keeps its copy."""

import importlib.util
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bench.kernels.native import BenchError


@dataclass(frozen=True)
class Peer:
    types: tuple[str, ...]
    """Empty for ggml, which takes all that no other peer does."""
    method: str = ""
    """The module and name of its torch_method.Method, if it has one."""
    is_baseline: bool = False
    """The others, the rivals, may be faster."""
    tunes_itself: bool = False
    """Its first call times kernels, so it cannot compile them beforehand."""


PEERS = {
    "ggml": Peer((), is_baseline=True),
    "vllm": Peer(("bf16", "e4m3_g128"), is_baseline=True),
    "torch": Peer(("bf16",), "bench.peers.torch_side.GroupedMm", is_baseline=True),
    "triton_kernels": Peer(
        ("bf16", "mxfp4_a16"), "bench.peers.triton_kernels_side.MatmulOgs"
    ),
    "marlin": Peer(("e4m3_g128", "mxfp4_a16"), "bench.peers.marlin_side.Marlin"),
    "deep_gemm": Peer(("bf16", "e4m3_g128"), "bench.peers.deep_gemm_side.GroupedGemm"),
    "mega_moe": Peer(("e4m3_g128", "mxfp4_a16"), "bench.peers.deep_gemm_side.MegaMoe"),
    "sonic_moe": Peer(
        ("bf16",), "bench.peers.sonic_moe_side.SonicMoe", tunes_itself=True
    ),
}
BASELINES = tuple(name for name, peer in PEERS.items() if peer.is_baseline)


def peers_of(weights: str) -> tuple[str, ...]:
    return tuple(n for n, peer in PEERS.items() if weights in peer.types) or ("ggml",)


def find_vllm(named: Path | None) -> Path:
    """The package's folder. `named` is that, or the folder that it is in."""
    if not named:
        package = importlib.util.find_spec("vllm")
        if not package or not package.origin:
            raise BenchError("vLLM is missing: give --vllm FOLDER, or install it")
        named = Path(package.origin).parent
    for folder in (named / "vllm", named):
        if (folder / "model_executor").is_dir():
            return folder.resolve()
    raise BenchError(f"{named} has no vllm/model_executor")


def find_in_vllm(named: Path | None, pattern: str) -> Path:
    package = find_vllm(named)
    if not (path := next(package.glob(pattern), None)):
        raise BenchError(f"{package} has no {pattern}")
    return path


@cache
def import_vendored(named: Path | None, name: str) -> Any:
    """Imports one of the packages that vLLM bundles, and nothing of vLLM."""
    path = find_in_vllm(named, f"third_party/{name}/__init__.py")
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
