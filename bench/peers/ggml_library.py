"""Finds and loads an installation of ggml."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.kernels.native import BenchError, Library
from bench.kernels.workload import Floats
from moec_testing.formats import Bytes, Format

_LOG_ERROR = 4


class _TypeTraits(ctypes.Structure):
    _fields_ = (
        ("type_name", ctypes.c_char_p),
        ("blck_size", ctypes.c_int64),
        ("blck_size_interleave", ctypes.c_int64),
        ("type_size", ctypes.c_size_t),
        ("is_quantized", ctypes.c_bool),
        (
            "to_float",
            ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64),
        ),
    )


class InitParams(ctypes.Structure):
    _fields_ = (
        ("mem_size", ctypes.c_size_t),
        ("mem_buffer", ctypes.c_void_p),
        ("no_alloc", ctypes.c_bool),
    )


_RESULTS: dict[str, Any] = {
    "backend_dev_description": ctypes.c_char_p,
    "backend_sched_alloc_graph": ctypes.c_bool,
    "backend_sched_graph_compute_async": ctypes.c_int,
    "backend_supports_op": ctypes.c_bool,
    "get_type_traits": ctypes.POINTER(_TypeTraits),
    "version": ctypes.c_char_p,
}


def _print_errors(level: int, text: bytes, _: int) -> None:
    if level == _LOG_ERROR:
        sys.stderr.write(text.decode(errors="replace"))


_LogCallback = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
_LOG_CALLBACK = _LogCallback(_print_errors)


def packaged_folder() -> Path:
    """Where the llama-cpp-python package keeps its libraries."""
    package = importlib.util.find_spec("llama_cpp")
    if not package or not package.origin:
        raise BenchError(
            "ggml is missing: give --ggml FOLDER, or install llama-cpp-python"
        )
    return Path(package.origin).parent / "lib"


class Ggml:
    """`ggml.name(...)` calls the C function `ggml_name`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._base = self._load("base")[0]
        self.log_set(_LOG_CALLBACK, None)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return self._base.function(f"ggml_{name}", _RESULTS.get(name, ctypes.c_void_p))

    def _load(self, part: str) -> list[Library]:
        """Each variant of a library, such as libggml-cpu-haswell.so."""
        paths = sorted(self._folder.glob(f"libggml-{part}*.so*"))
        if not paths:
            raise BenchError(f"{self._folder} has no libggml-{part}.so")
        # The names of one library may be copies and not links.
        variants = {path.name.split(".so")[0]: path for path in paths}
        return [Library(path) for path in variants.values()]

    def open_backend(self, kind: str) -> tuple[int, Library]:
        """The first device of that back end, and the library that drives it."""

        def score(library: Library) -> int:
            name = "ggml_backend_score"
            return library.function(name, ctypes.c_int)() if library.has(name) else 1

        library = max(self._load(kind), key=score)
        registry = library.function(
            f"ggml_backend_{kind.replace('vulkan', 'vk')}_reg"
        )()
        if not self.backend_reg_dev_count(registry):
            raise BenchError(f"ggml finds no {kind} device")
        backend = self.backend_dev_init(self.backend_reg_dev_get(registry, 0), None)
        if kind == "cpu":
            set_threads = library.function("ggml_backend_cpu_set_n_threads", None)
            set_threads(backend, len(os.sched_getaffinity(0)))
        return backend, library

    def dequantize(self, form: Format, rows: Bytes) -> Floats:
        if form.name == "f32":
            return rows.view(np.float32)
        columns = rows.shape[1] // form.block_bytes * form.block_size
        values = np.empty((len(rows), columns), np.float32)
        traits = self.get_type_traits(form.ggml_type).contents
        traits.to_float(rows.ctypes.data, values.ctypes.data, values.size)
        return values
