"""Calls C functions through ctypes without a prototype for each."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


class BenchError(Exception):
    """A message for the user."""


def _convert(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    return argument


class Library:
    """Passes every integer and pointer in a whole register, as 64-bit ABIs allow."""

    def __init__(self, path: Path | str, mode: int = ctypes.RTLD_LOCAL) -> None:
        try:
            self._library = ctypes.CDLL(str(path), mode)
        except OSError as error:
            raise BenchError(f"cannot load {path}: {error}") from error

    def has(self, name: str) -> bool:
        return hasattr(self._library, name)

    def function(self, name: str, result: Any = ctypes.c_void_p) -> Callable[..., Any]:
        if not self.has(name):
            raise BenchError(f"{self._library._name} lacks {name}; use a newer one")
        function = self._library[name]
        function.restype = result
        return lambda *arguments: function(*map(_convert, arguments))


def created(function: Callable[..., object], *arguments: Any, at: int = 0) -> int:
    """The handle that `function` stores through its parameter number `at`."""
    handle = ctypes.c_void_p()
    function(*arguments[:at], ctypes.byref(handle), *arguments[at:])
    return handle.value or 0
