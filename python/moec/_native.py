"""The C API of moe/moert.h, through ctypes."""

import ctypes
import functools
import os
import weakref
from ctypes import (
    POINTER,
    byref,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from dataclasses import dataclass, fields
from typing import Any

from . import _install

ANY_DEVICE, CPU, CUDA, HIP, VULKAN = range(5)
INPUT, OUTPUT, WEIGHT = range(3)


class Error(RuntimeError):
    """The compiler or the runtime has refused something, or has failed."""


@dataclass(frozen=True)
class TensorInfo:
    """An input, an output or a weight of a layer."""

    name: str
    type: str
    """ggml's name in lower case: "f32", "i32", "q4_k"."""
    shape: tuple[int, ...]
    """A leading -1 is the token count."""
    bytes: int
    """For one token, if the shape has a token count."""
    first_expert: int
    """Of a weight that is a slice of a model's experts."""
    offloaded: bool = False
    """Of a weight that stays in host memory."""
    column_major: bool = False
    """Of a weight whose graph says so."""


@dataclass(frozen=True)
class ExpertCacheInfo:
    """A GPU's cache of offloaded experts. All zero if there is none."""

    bytes: int
    kept_experts: int
    uses: int
    """An expert counts once in each run."""
    hits: int
    bytes_moved: int
    computed_on_cpu: int
    """Of the misses."""


class _Sized(ctypes.Structure):
    def __init__(self, **values: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **values)


class ArtifactInfo(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("architecture", c_char_p),
        ("target", c_char_p),
        ("max_tokens", c_uint32),
        ("layer_count", c_uint32),
        ("layers", POINTER(c_uint32)),
    )


class Tensor(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("type", c_char_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_size_t),
        ("bytes", c_uint64),
        ("first_expert", c_uint32),
        ("column_major", c_uint32),
        ("data", c_void_p),
        ("offloaded", c_uint32),
        ("reserved", c_uint32),
    )


class ContextOptions(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("gpu", c_int32),
        ("max_tokens", c_uint32),
        ("caller_workspace", c_uint32),
        ("threads", c_uint32),
        ("parallel_for", c_void_p),
        ("parallel_for_data", c_void_p),
        ("progress", c_void_p),
        ("progress_data", c_void_p),
        ("device", c_uint32),
        ("reserved", c_uint32),
        ("expert_cache_bytes", c_uint64),
        ("expert_cache_percent", c_double),
        ("expert_cache_layers", c_uint32),
        ("expert_cache_tokens", c_uint32),
        ("expert_cache_memory", c_void_p),
        ("expert_cache_of", c_void_p),
        ("gpu_only", c_uint32),
        ("reserved2", c_uint32),
        ("vulkan", c_void_p),
    )


class ExpertCache(_Sized):
    _fields_ = (
        ("size", c_size_t),
        *((field.name, c_uint64) for field in fields(ExpertCacheInfo)),
    )


class PackArgs(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("layer", c_uint32),
        ("source_on_device", c_uint32),
        ("position", c_size_t),
        ("source", POINTER(Tensor)),
        ("packed", c_void_p),
        ("packed_bytes", c_uint64),
    )


class RunArgs(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("tokens", c_uint32),
        ("inputs", POINTER(c_void_p)),
        ("input_count", c_size_t),
        ("outputs", POINTER(c_void_p)),
        ("output_count", c_size_t),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_uint64),
    )


_P = c_void_p
_PARAMETERS = {
    "artifact_open": (c_char_p, _P),
    "artifact_open_memory": (c_char_p, c_size_t, _P),
    "artifact_release": (_P,),
    "artifact_describe": (_P, _P),
    "artifact_tensor_count": (_P, c_uint32, c_int32, _P),
    "artifact_tensor": (_P, c_uint32, c_int32, c_size_t, _P),
    "artifact_workspace_bytes": (_P, c_uint32, _P),
    "device_target": (c_int32, c_int32, _P),
    "context_create": (_P, _P, _P),
    "context_release": (_P,),
    "context_artifact": (_P, _P),
    "context_expert_cache": (_P, _P),
    "memory_allocate": (_P, c_uint64, _P),
    "memory_free": (_P, _P),
    "memory_write": (_P, _P, _P, c_uint64),
    "memory_read": (_P, _P, _P, c_uint64),
    "model_open": (c_char_p, _P),
    "model_release": (_P,),
    "weight_packed_bytes": (_P, c_uint32, c_size_t, _P),
    "weight_pack": (_P, _P),
    "layer_bind_model": (_P, c_uint32, _P, _P),
    "layer_bind_memory": (_P, c_uint32, _P, c_size_t, _P),
    "layer_bind_packed": (_P, c_uint32, _P, c_size_t, _P),
    "layer_release": (_P,),
    "layer_run": (_P, _P),
    "last_error": (),
}


@functools.cache
def _function(name: str) -> Any:
    path = _install.prefix() / "lib/libmoert.so"
    try:
        function = ctypes.CDLL(str(path))[f"moe_{name}"]
    except (OSError, AttributeError) as error:
        raise Error(f"{error}; install moec with pip, or run scripts/build") from None
    function.argtypes = _PARAMETERS[name]
    if name == "last_error":
        function.restype = c_char_p
    return function


def call(name: str, *arguments: object) -> None:
    if _function(name)(*arguments):
        raise Error(_function("last_error")().decode(errors="replace"))


def query(result_type: Any, name: str, *arguments: object) -> Any:
    """What the function stores through its last parameter."""
    result = result_type()
    call(name, *arguments, byref(result))
    return result


def encode_path(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise Error(f"expected a path, but got {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error(f"the path {path!r} holds a null character")
    return encoded


def _release(process: int, function: Any, *arguments: object) -> None:
    # A forked child has neither its parent's threads nor its GPU.
    if os.getpid() == process:
        function(*arguments)


class Handle:
    """Owns a pointer. `release` gets `owners`, and then the pointer."""

    def __init__(self, pointer: c_void_p, release: str, *owners: "Handle") -> None:
        self._as_parameter_ = pointer
        self.address = pointer.value or 0
        arguments = (_function(release), *owners, pointer)
        # At exit the driver may be gone, and another thread may still run.
        weakref.finalize(self, _release, os.getpid(), *arguments).atexit = False


def create(kind: str, verb: str, *arguments: object) -> Handle:
    return Handle(query(c_void_p, f"{kind}_{verb}", *arguments), f"{kind}_release")


def list_tensors(artifact: Handle, layer: int, role: int) -> tuple[TensorInfo, ...]:
    count = query(c_size_t, "artifact_tensor_count", artifact, layer, role).value
    tensors = (
        query(Tensor, "artifact_tensor", artifact, layer, role, i) for i in range(count)
    )
    return tuple(
        TensorInfo(
            t.name.decode(),
            t.type.decode(),
            tuple(t.shape[: t.rank]),
            t.bytes,
            t.first_expert,
            bool(t.offloaded),
            bool(t.column_major),
        )
        for t in tensors
    )
