"""Looks at another library's array without copying it."""

import ctypes
import functools
import struct
import sys
from typing import Any, NamedTuple

import numpy as np

from ._devices import HOST, Device
from ._native import CUDA, HIP, Error

DTYPE_NAMES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "i32": "int32",
}
"""The types of inputs and outputs, as numpy and torch call them."""

_DL_TENSOR = struct.Struct("PiiiBBHPPQ")
_DL_DTYPES = {
    (code, bits, 1): f"{kind}{bits}"
    for code, kind in {0: "int", 1: "uint", 2: "float", 4: "bfloat"}.items()
    for bits in (8, 16, 32, 64)
}
_DL_GPUS = {2: CUDA, 10: HIP}
_DL_HOST_MEMORY = (1, 3, 11)

_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))
# Reading through one view of the address space is several times faster than
# making a ctypes object for each read.
_ADDRESS_SPACE = memoryview((ctypes.c_char * sys.maxsize).from_address(0))


class View(NamedTuple):
    address: int
    dtype: str
    shape: tuple[int, ...]
    device: Device
    is_dense: bool
    is_column_major: bool
    """It would be dense with its last two dimensions swapped."""
    owner: object
    """Keeps the memory alive."""


@functools.cache
def _device(kind: int, ordinal: int) -> Device:
    if kind in _DL_HOST_MEMORY:
        return HOST
    if kind not in _DL_GPUS:
        raise Error(f"moec does not run on DLPack's device type {kind}")
    return Device(_DL_GPUS[kind], ordinal)


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...], unit: int) -> bool:
    expected = unit
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if stride != expected and size != 1:
            return 0 in shape
        expected *= size
    return True


@functools.lru_cache(maxsize=256)
def _order(
    shape: tuple[int, ...], strides: tuple[int, ...], unit: int = 1
) -> tuple[bool, bool]:
    """`is_dense` and `is_column_major`. Neighbours are `unit` apart."""
    if _is_dense(shape, strides, unit):
        return True, False
    shape, strides = ((*each[:-2], *each[:-3:-1]) for each in (shape, strides))
    return False, _is_dense(shape, strides, unit)


def view_capsule(capsule: object) -> View:
    """The capsule is not consumed, so its destructor releases the tensor."""
    data, kind, ordinal, rank, code, bits, lanes, sizes, strides, offset = (
        _DL_TENSOR.unpack_from(_ADDRESS_SPACE, _capsule_pointer(capsule, b"dltensor"))
    )
    dtype = _DL_DTYPES.get((code, bits, lanes)) or f"DLPack's type {code}"
    layout = f"{rank}q"
    shape = struct.unpack_from(layout, _ADDRESS_SPACE, sizes)
    order = True, False
    if strides:
        order = _order(shape, struct.unpack_from(layout, _ADDRESS_SPACE, strides))
    return View(data + offset, dtype, shape, _device(kind, ordinal), *order, capsule)


def is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def view(array: Any, stream: int = 0) -> View:
    """`stream` is the one on which a GPU will use the array."""
    if isinstance(array, np.ndarray):
        # numpy exports neither bfloat16 nor read-only arrays through DLPack.
        dtype = array.dtype.name if array.dtype.isnative else array.dtype.str
        order = _order(array.shape, array.strides, array.itemsize)
        return View(array.ctypes.data, dtype, array.shape, HOST, *order, array)
    if is_torch(array):
        # Its __dlpack__ refuses parameters, and any GPU but the current one.
        return view_capsule(sys.modules["torch"].utils.dlpack.to_dlpack(array))
    if not hasattr(array, "__dlpack__"):
        raise Error(f"expected an array, but got {type(array).__name__}")
    if stream and array.__dlpack_device__()[0] in _DL_GPUS:
        return view_capsule(array.__dlpack__(stream=stream))
    return view_capsule(array.__dlpack__())
