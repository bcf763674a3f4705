"""Binds a layer's program to a model's weights, or to arrays."""

import ctypes
import math
import os
import sys
from collections.abc import Mapping, Sequence
from ctypes import byref, c_void_p
from typing import Any

from . import _native
from ._context import Context
from ._devices import HOST
from ._native import Error, Handle, TensorInfo
from ._views import DTYPE_NAMES, View, is_torch, view

Bound = tuple[Handle, list[object]]
"""A layer, and the owners of the memory that it reads."""


def bind_model(context: Context, index: int, path: str | os.PathLike[str]) -> Bound:
    model = _native.create("model", "open", _native.encode_path(path))
    return _native.create("layer", "bind_model", context.handle, index, model), []


def _describe(info: TensorInfo, given: View) -> _native.Tensor:
    """libmoert compares the shape and the size with the artifact's."""
    dtype = DTYPE_NAMES.get(info.type, "uint8")
    if given.dtype not in (dtype, "uint8"):
        raise Error(
            f"weight {info.name} is {given.dtype}, but must be {dtype} for {info.type}"
        )
    if not (given.is_dense or (given.is_column_major and given.dtype != "uint8")):
        raise Error(f"weight {info.name} is not contiguous")
    shape, size = given.shape, math.prod(given.shape)
    if given.dtype == "uint8":
        shape = (*shape[:-1], info.shape[-1])
    else:
        size *= info.bytes // math.prod(info.shape)
    return _native.Tensor(
        name=info.name.encode(),
        type=info.type.encode(),
        shape=(ctypes.c_int64 * len(shape))(*shape),
        rank=len(shape),
        bytes=size,
        first_expert=info.first_expert if shape == info.shape else 0,
        column_major=given.is_column_major,
        data=given.address,
    )


def _allocate(context: Context, size: int, source: Any) -> tuple[int, object]:
    """Prefers torch's allocator, which can then reuse the memory of the source."""
    if not is_torch(source) or not source.is_cuda:
        memory = context.allocate(size)
        return memory.address, memory
    torch = sys.modules["torch"]
    tensor = source.new_empty(size, dtype=torch.uint8)
    # Packing is not ordered after the work on torch's streams.
    torch.cuda.synchronize(source.device)
    return tensor.data_ptr(), tensor


def packed_sizes(context: Context, index: int) -> list[tuple[TensorInfo, int]]:
    """Each form in which the kernels read a weight, and its bytes."""
    infos = _native.list_tensors(context.artifact, index, _native.WEIGHT)
    return [
        (info, context.packed_bytes(index, position) or info.bytes)
        for position, info in enumerate(infos)
    ]


def pack(
    context: Context, index: int, arrays: Mapping[str, Any], addresses: Sequence[int]
) -> None:
    for position, (info, size) in enumerate(packed_sizes(context, index)):
        given = view(arrays[info.name])
        arguments = _native.PackArgs(
            layer=index,
            source_on_device=given.device != HOST,
            position=position,
            source=ctypes.pointer(_describe(info, given)),
            packed=addresses[position],
            packed_bytes=size,
        )
        _native.call("weight_pack", context.handle, byref(arguments))


def bind_packed(context: Context, index: int, addresses: Sequence[int]) -> Handle:
    pointers = (c_void_p * len(addresses))(*addresses)
    arguments = (context.handle, index, pointers, len(addresses))
    return _native.create("layer", "bind_packed", *arguments)


def bind_arrays(context: Context, index: int, arrays: Mapping[str, Any]) -> Bound:
    infos = _native.list_tensors(context.artifact, index, _native.WEIGHT)
    if missing := sorted({info.name for info in infos} - set(arrays)):
        raise Error(f"the weights lack {', '.join(missing)}")
    views = [view(arrays[info.name]) for info in infos]
    for info, given in zip(infos, views, strict=True):
        if given.device not in (HOST, context.device):
            raise Error(
                f"weight {info.name} is on {given.device}, and the layer on "
                f"{context.device}"
            )
    if context.device == HOST or any(info.offloaded for info in infos):
        for info, given in zip(infos, views, strict=True):
            if given.device != HOST:
                raise Error(
                    f"weight {info.name} is on {given.device}, but a layer with "
                    "offloaded experts takes all of its weights from host memory"
                )
        tensors = list(map(_describe, infos, views))
        pointers = (c_void_p * len(infos))(*map(ctypes.addressof, tensors))
        arguments = (context.handle, index, pointers, len(infos))
        layer = _native.create("layer", "bind_memory", *arguments)
        return layer, [given.owner for given in views]
    places = [
        _allocate(context, size, arrays[info.name])
        for info, size in packed_sizes(context, index)
    ]
    addresses = [address for address, _ in places]
    pack(context, index, arrays, addresses)
    return bind_packed(context, index, addresses), [owner for _, owner in places]
