"""Runs an artifact through libmoert."""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu import Gpu
from moec_testing.formats import FORMATS, Format
from native import BenchError, Library, created
from timing import Measurement, median_seconds
from workload import Call, Floats, Weights

Arrays = Sequence[NDArray[Any]]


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

    def __init__(
        self, library: Library, path: Path, gpu: Gpu | None, cleanup: ExitStack
    ) -> None:
        self._library = library
        self._gpu = gpu
        self._cleanup = cleanup
        self._artifact = self._create("artifact", "open", bytes(path))
        info = _ArtifactInfo(sizeof(_ArtifactInfo))
        self._call("artifact_describe", self._artifact, byref(info))
        if info.target.startswith(b"cpu") == bool(gpu):
            raise BenchError(
                f"{path} is for {info.target.decode()}; give that --target"
            )
        self._context = self._create("context", "create", self._artifact, None)
        self._layers: list[int] = []
        self._read_in_place: list[Weights] = []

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

    def bind(
        self, form: Format, weights: Weights, floats: dict[str, Floats] | None = None
    ) -> None:
        """Adds a copy of the layer, with any f32 matrices in `floats`. Calls take
        the copies in turn."""
        forms = dict.fromkeys(weights, form)
        for name, matrix in (floats or {}).items():
            forms[name] = FORMATS["f32"]
            weights = {**weights, name: matrix.view(np.uint8)[None]}
        if not self._gpu:
            weights = {name: data.copy() for name, data in weights.items()}
            self._read_in_place.append(weights)
        tensors = (ctypes.POINTER(_Tensor) * len(weights))()
        for i, (name, data) in enumerate(weights.items()):
            form = forms[name]
            columns = data.shape[2] // form.block_bytes * form.block_size
            tensor = _Tensor(
                size=sizeof(_Tensor),
                name=name.encode(),
                type=form.name.encode(),
                shape=(ctypes.c_int64 * 3)(*data.shape[:2], columns),
                rank=3,
                bytes=data.nbytes,
                data=data.ctypes.data,
            )
            tensors[i] = ctypes.pointer(tensor)
        arguments = (self._context, 0, tensors, len(tensors))
        self._layers.append(self._create("layer", "bind_memory", *arguments))

    def _upload(self, arrays: Arrays, cleanup: ExitStack) -> "ctypes.Array[c_void_p]":
        allocate = partial(self._call, "memory_allocate")
        free = self._library.function("moe_memory_free", None)
        pointers = (c_void_p * len(arrays))()
        for i, array in enumerate(arrays):
            pointers[i] = memory = created(allocate, self._context, array.nbytes, at=2)
            cleanup.callback(free, self._context, memory)
            self._call("memory_write", self._context, memory, array, array.nbytes)
        return pointers

    def run(self, inputs_of_calls: Sequence[Arrays], outputs: Arrays) -> float:
        """Returns the seconds of one call. `outputs` get the last call's results."""
        for output in outputs:
            output.view(np.uint8).fill(255)  # NaN, where nothing is written.
        with ExitStack() as cleanup:
            runs = [
                _RunArgs(
                    size=sizeof(_RunArgs),
                    tokens=len(inputs[0]),
                    inputs=self._upload(inputs, cleanup),
                    input_count=len(inputs),
                    outputs=self._upload(outputs, cleanup),
                    output_count=len(outputs),
                    stream=self._gpu.stream if self._gpu else None,
                )
                for inputs in inputs_of_calls
            ]

            def enqueue() -> None:
                for layer, arguments in zip(cycle(self._layers), runs):
                    self._call("layer_run", layer, byref(arguments))

            if self._gpu:
                replay = self._gpu.capture(enqueue, cleanup)
                seconds = median_seconds(replay, self._gpu.wait)
            else:
                seconds = median_seconds(enqueue, lambda: None)
            for i, output in enumerate(outputs):
                memory = runs[-1].outputs[i]
                self._call("memory_read", self._context, output, memory, output.nbytes)
        return seconds / len(runs)

    def measure(self, calls: list[Call]) -> Measurement:
        y = np.empty_like(calls[-1].x)
        seconds = self.run([(c.x, c.ids, c.route_weights) for c in calls], [y])
        workspace = c_uint64()
        self._call("artifact_workspace_bytes", self._artifact, len(y), byref(workspace))
        return Measurement(seconds, y, workspace.value)
