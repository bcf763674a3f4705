"""An artifact's code on one device."""

import functools
import os
import re
import threading
import weakref
from ctypes import byref, c_uint64, c_void_p
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._devices import HOST, Device, device_of_target
from ._native import Error, ExpertCacheInfo, Handle


def workspace_bytes(artifact: Handle, tokens: int) -> int:
    size: int = _native.query(
        c_uint64, "artifact_workspace_bytes", artifact, tokens
    ).value
    return size


def parse_cache_size(size: int | str) -> tuple[int, float]:
    """Bytes and a percentage, of which at least one is zero."""
    if isinstance(size, int) and not isinstance(size, bool) and 0 <= size < 1 << 64:
        return size, 0
    if isinstance(size, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?%", size):
        return 0, float(size[:-1])
    raise Error(
        f'expert_cache must be a number of bytes or a percentage such as "25%", but '
        f"is {size!r}"
    )


class Context:
    def __init__(
        self,
        artifact: Handle,
        device: Device,
        threads: int,
        cache_size: tuple[int, float] = (0, 0),
        gpu_only: bool = False,
    ) -> None:
        options = _native.ContextOptions(
            device=device.kind, gpu=device.ordinal, threads=threads, caller_workspace=1
        )
        options.expert_cache_bytes, options.expert_cache_percent = cache_size
        options.gpu_only = gpu_only
        self.handle = _native.create("context", "create", artifact, byref(options))
        part = _native.query(c_void_p, "context_artifact", self.handle)
        self.artifact = Handle(part, "artifact_release")
        """Only the part for this device."""
        info = _native.query(_native.ArtifactInfo, "artifact_describe", self.artifact)
        self.device = device_of_target(info.target.decode(), device.ordinal)
        self.max_tokens: int = info.max_tokens
        self.workspace_bytes = functools.lru_cache(maxsize=256)(
            functools.partial(workspace_bytes, self.artifact)
        )
        self.lock = threading.RLock()
        """libmoert allows one thread at a time, and ctypes releases the GIL."""
        self.latest_stream = 0
        self._workspaces: list[Handle] = []
        self._workspace_size = 0
        _CONTEXTS.add(self)

    def allocate(self, size: int) -> Handle:
        with self.lock:
            memory = _native.query(c_void_p, "memory_allocate", self.handle, size)
        return Handle(memory, "memory_free", self.handle)

    def upload(self, array: NDArray[Any]) -> Handle:
        dense = np.ascontiguousarray(array)
        memory = self.allocate(dense.nbytes)
        source = (dense.ctypes.data, dense.nbytes)
        with self.lock:
            _native.call("memory_write", self.handle, memory, *source)
        return memory

    def download(self, memory: Handle, dense: NDArray[Any]) -> None:
        with self.lock:
            places = (dense.ctypes.data, memory)
            _native.call("memory_read", self.handle, *places, dense.nbytes)

    def describe_cache(self) -> ExpertCacheInfo:
        with self.lock:
            info = _native.query(
                _native.ExpertCache, "context_expert_cache", self.handle
            )
        return ExpertCacheInfo(
            *(getattr(info, f.name) for f in fields(ExpertCacheInfo))
        )

    def packed_bytes(self, index: int, position: int) -> int:
        """0 if the kernels read that weight of that layer as it is given."""
        size: int = _native.query(
            c_uint64, "weight_packed_bytes", self.handle, index, position
        ).value
        return size

    def shared_workspace(self, tokens: int) -> tuple[int, int]:
        """The address and size, for callers who have no allocator. It grows with
        the batch, so hold the lock for as long as you use it."""
        rounded = 1 << max(tokens - 1, 0).bit_length()
        size = max(self.workspace_bytes(min(rounded, self.max_tokens)), 1)
        if size > self._workspace_size:
            memory = self.allocate(size)
            # On a GPU, a pending launch or a captured graph may use the old ones.
            if self.device == HOST:
                self._workspaces.clear()
            self._workspaces.append(memory)
            self._workspace_size = size
        return self._workspaces[-1].address, self._workspace_size


_CONTEXTS: "weakref.WeakSet[Context]" = weakref.WeakSet()


def _renew_locks() -> None:
    """The thread that held one does not exist in a forked child."""
    for context in _CONTEXTS:
        context.lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
