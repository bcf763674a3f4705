"""The device and the libraries of a run. Each is opened once in a process."""

import importlib.metadata
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bench.kernels.gpu import Gpu
from bench.kernels.native import BenchError, Library
from bench.kernels.workload import Call, Experts
from bench.peers.ggml_library import Ggml, packaged_folder


@dataclass(frozen=True)
class Setup:
    tools: Path
    artifacts: Path
    scratch: Path
    ggml_folder: Path | None
    vllm_folder: Path | None
    backend: str
    """As ggml names it: cpu, cuda or vulkan."""
    allows_fp8: bool = False
    """moec may round activations to FP8."""

    @property
    def on_gpu(self) -> bool:
        return self.backend != "cpu"

    @property
    def on_cuda(self) -> bool:
        return self.backend == "cuda"

    def artifact(self, name: str) -> Path:
        return self.artifacts / f"{name}.moe"

    def gpu(self) -> Gpu | None:
        return _open_gpu() if self.on_cuda else None

    def ggml(self) -> Ggml:
        return _open_ggml(self.ggml_folder)

    def ggml_backends(self) -> list[int]:
        kinds = dict.fromkeys((self.backend, "cpu"))
        return [_open_backend(self.ggml_folder, kind)[0] for kind in kinds]


@cache
def _open_gpu() -> Gpu:
    return Gpu()


@cache
def _open_ggml(folder: Path | None) -> Ggml:
    return Ggml(folder or packaged_folder())


@cache
def _open_backend(folder: Path | None, kind: str) -> tuple[int, Library]:
    return _open_ggml(folder).open_backend(kind)


@dataclass(frozen=True)
class Machine:
    """Only CUDA's ceilings are measured."""

    name: str
    versions: list[str]
    bytes_per_second: float = 0.0
    operations_per_second: float = 0.0

    def __str__(self) -> str:
        facts = [self.name, *self.versions]
        if self.bytes_per_second:
            facts.append(f"copy {self.bytes_per_second / 1e12:.2f} TB/s")
        if self.operations_per_second:
            facts.append(f"bf16 matmul {self.operations_per_second / 1e12:.0f} TFLOP/s")
        return ", ".join(facts)

    def floor_us(self, experts: Experts, calls: list[Call]) -> float | None:
        """The time to move the chosen experts, x and y, or to do the arithmetic."""
        if not self.bytes_per_second:
            return None
        touched = float(np.mean([len(np.unique(call.ids)) for call in calls]))
        moved = touched * experts.expert_bytes + 2 * calls[0].x.nbytes
        seconds = moved / self.bytes_per_second
        if self.operations_per_second:
            operations = 2 * calls[0].ids.size * experts.expert_elements
            seconds = max(seconds, operations / self.operations_per_second)
        return 1e6 * seconds


def _versions(setup: Setup) -> list[str]:
    versions = []
    with suppress(BenchError):
        versions.append(f"ggml {setup.ggml().version().decode()}")
    for name in ("torch", "triton"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{name} {importlib.metadata.version(name)}")
    folder = setup.vllm_folder
    places = [str(folder), str(folder.parent)] if folder else sys.path
    found = importlib.metadata.distributions(name="vllm", path=places)
    return versions + [f"vLLM {package.version}" for package in found]


def _find_cublas(setup: Setup) -> Library | None:
    # ggml links cuBLAS, and a look-up searches a library's dependencies.
    with suppress(BenchError):
        library = _open_backend(setup.ggml_folder, "cuda")[1]
        if library.has("cublasGemmEx"):
            return library
    with suppress(ImportError):
        importlib.import_module("torch")  # It loads a copy of its own.
    for name in ("libcublas.so.13", "libcublas.so.12"):
        with suppress(BenchError):
            return Library(name)
    return None


def probe(setup: Setup) -> Machine:
    if setup.backend == "vulkan":
        ggml = setup.ggml()
        device = ggml.backend_get_device(setup.ggml_backends()[0])
        name = ggml.backend_dev_description(device).decode()
        return Machine(f"{name} through Vulkan", _versions(setup))
    if not (gpu := setup.gpu()):
        return Machine("CPU", _versions(setup))
    cublas = _find_cublas(setup)
    bandwidth = gpu.copy_bandwidth()
    rate = gpu.matmul_rate(cublas) if cublas else 0.0
    return Machine(gpu.name(), _versions(setup), bandwidth, rate)
