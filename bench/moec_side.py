"""Runs the routed experts through libmoert."""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu import Gpu
from moec_testing.formats import Bytes
from native import BenchError, Library, created
from timing import median_seconds
from workload import Call, Experts, Floats


class _ArtifactInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("architecture", c_char_p),
        ("target", c_char_p),
        ("max_tokens", c_uint32),
        ("layer_count", c_uint32),
        ("layers", c_void_p),
    )


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("type", c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", c_size_t),
        ("bytes", c_uint64),
        ("first_expert", c_uint32),
        ("column_major", c_uint32),
        ("data", c_void_p),
    )


class _RunArgs(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("tokens", c_uint32),
        ("inputs", ctypes.POINTER(c_void_p)),
        ("input_count", c_size_t),
        ("outputs", ctypes.POINTER(c_void_p)),
        ("output_count", c_size_t),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_uint64),
    )


class Moec:
    """One artifact. What it holds is released with `cleanup`."""

    def __init__(self, library: Library, path: Path, cleanup: ExitStack) -> None:
        self._library = library
        self._cleanup = cleanup
        self._artifact = self._create("artifact", "open", bytes(path))
        info = _ArtifactInfo(sizeof(_ArtifactInfo))
        self._call("artifact_describe", self._artifact, byref(info))
        self.on_gpu: bool = info.target != b"cpu"
        self._context = self._create("context", "create", self._artifact, None)
        self._layers: list[int] = []
        self._read_in_place: list[dict[str, Bytes]] = []

    def _call(self, name: str, *arguments: object) -> None:
        if self._library.function(f"moe_{name}", ctypes.c_int)(*arguments):
            message = self._library.function("moe_last_error", c_char_p)()
            raise BenchError(message.decode())

    def _create(self, kind: str, verb: str, *arguments: object) -> int:
        create = partial(self._call, f"{kind}_{verb}")
        handle = created(create, *arguments, at=len(arguments))
        release = self._library.function(f"moe_{kind}_release", None)
        self._cleanup.callback(release, handle)
        return handle

    def load(self, experts: Experts, weights: dict[str, Bytes]) -> None:
        model = experts.model
        for _ in range(experts.copies):
            if not self.on_gpu:
                weights = {part: data.copy() for part, data in weights.items()}
                self._read_in_place.append(weights)
            tensors = (ctypes.POINTER(_Tensor) * len(weights))()
            for i, (part, data) in enumerate(weights.items()):
                columns = model.width if part == "down" else model.hidden
                tensor = _Tensor(
                    size=sizeof(_Tensor),
                    name=f"blk.0.ffn_{part}_exps.weight".encode(),
                    type=model.weights.encode(),
                    shape=(ctypes.c_int64 * 3)(*data.shape[:2], columns),
                    rank=3,
                    bytes=data.nbytes,
                    data=data.ctypes.data,
                )
                tensors[i] = ctypes.pointer(tensor)
            arguments = (self._context, 0, tensors, len(tensors))
            self._layers.append(self._create("layer", "bind_memory", *arguments))

    def _upload(self, array: NDArray[Any], cleanup: ExitStack) -> int:
        allocate = partial(self._call, "memory_allocate")
        memory = created(allocate, self._context, array.nbytes, at=2)
        free = self._library.function("moe_memory_free", None)
        cleanup.callback(free, self._context, memory)
        self._call("memory_write", self._context, memory, array, array.nbytes)
        return memory

    def measure(self, calls: list[Call], gpu: Gpu | None) -> tuple[float, Floats]:
        """The seconds of one call, and the last call's result."""
        y = np.full_like(calls[-1].x, np.nan)
        with ExitStack() as cleanup:
            runs = []
            for call in calls:
                arrays = (call.x, call.ids, call.route_weights)
                inputs = [self._upload(array, cleanup) for array in arrays]
                output = self._upload(y, cleanup)
                arguments = _RunArgs(
                    size=sizeof(_RunArgs),
                    tokens=len(y),
                    inputs=(c_void_p * 3)(*inputs),
                    input_count=3,
                    outputs=(c_void_p * 1)(output),
                    output_count=1,
                    stream=gpu.stream if gpu else None,
                )
                runs.append(arguments)

            def enqueue() -> None:
                for layer, arguments in zip(cycle(self._layers), runs):
                    self._call("layer_run", layer, byref(arguments))

            if gpu:
                seconds = median_seconds(gpu.capture(enqueue, cleanup), gpu.wait)
            else:
                seconds = median_seconds(enqueue, lambda: None)
            self._call("memory_read", self._context, y, output, y.nbytes)
        return seconds / len(calls), y
