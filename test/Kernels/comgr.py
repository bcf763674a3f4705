"""AMD's code object manager, which HIP reads every code object with."""

import contextlib
import ctypes
import ctypes.util
import os
import struct
import threading
import unittest
from ctypes import CFUNCTYPE, byref, c_char_p, c_size_t, c_uint64, c_void_p

_EXECUTABLE = 8
_READ = CFUNCTYPE(c_uint64, c_uint64, c_void_p, c_uint64, c_void_p)
_PRINT = CFUNCTYPE(None, c_char_p, c_void_p)
_ANNOTATE = CFUNCTYPE(None, c_uint64, c_void_p)
_SYMBOL_SIZE, _SYMBOL_VALUE = 3, 5
_LONG_V_MOV_B16 = bytes.fromhex("9cd5")

# The library sets LLVM up on first use, with no lock of its own.
_lock = threading.Lock()


class RefusedError(Exception):
    pass


@contextlib.contextmanager
def open_code_object(contents):
    path = os.environ.get("MOE_COMGR_LIBRARY") or ctypes.util.find_library("amd_comgr")
    if not path:
        raise unittest.SkipTest("no libamd_comgr; set MOE_COMGR_LIBRARY")
    with _lock:
        yield CodeObject(ctypes.CDLL(path), contents)


def as_version_4(contents):
    """Changes only the ELF header's ABI version, which is 3 for version 5."""
    return contents[:8] + bytes([2]) + contents[9:]


class CodeObject:
    def __init__(self, library, contents):
        self._library = library
        self._contents = contents
        self._data = self._get("create_data", _EXECUTABLE)
        self._call("set_data", self._data, c_size_t(len(contents)), contents)

    def isa(self):
        return self._text("get_data_isa_name", self._data)

    def known_isas(self):
        names = []
        for i in range(self._get("get_isa_count").value):
            name = self._get("get_isa_name", c_size_t(i))
            names.append(ctypes.string_at(name.value).decode())
        return names

    def reads_version_5(self):
        """From ROCm 5.3 on. comgr kept the number 2.4 then, but gained gfx1100."""
        return "amdgcn-amd-amdhsa--gfx1100" in self.known_isas()

    def version(self):
        """Of the metadata."""
        return [self._string(part) for part in self._list("amdhsa.version")]

    def kernels(self):
        """The names of those whose descriptor is in the table of symbols."""
        names = []
        for kernel in self._list("amdhsa.kernels"):
            symbol = self._string(self._get("metadata_lookup", kernel, b".symbol"))
            self._get("symbol_lookup", self._data, symbol.encode())
            names.append(self._string(self._get("metadata_lookup", kernel, b".name")))
        return names

    def disassemble(self, kernel):
        """The opcodes. They come from AMD's decoder, older than our encoder."""
        symbol = self._get("symbol_lookup", self._data, kernel.encode())
        address = self._get("symbol_get_info", symbol, _SYMBOL_VALUE)
        size = self._get("symbol_get_info", symbol, _SYMBOL_SIZE).value
        at = c_uint64(self._offset_of(address.value))

        def read(start, destination, most, _):
            chunk = self._contents[start : start + most]
            ctypes.memmove(destination, chunk, len(chunk))
            return len(chunk)

        opcodes = []
        callbacks = (
            _READ(read),
            _PRINT(lambda text, _: opcodes.append(text.split()[0].decode())),
            _ANNOTATE(lambda *_: None),
        )
        decoder = self._get("create_disassembly_info", self.isa().encode(), *callbacks)
        end = at.value + size
        while at.value < end:
            # RDNA 3 has the 8-byte v_mov_b16, but ROCm 6.3's decoder lacks it.
            if self._contents[at.value + 2 : at.value + 4] == _LONG_V_MOV_B16:
                at.value += 8
                continue
            at.value += self._get("disassemble_instruction", decoder, at, None).value
        return opcodes

    def _offset_of(self, address):
        """Older releases of comgr have no call for this."""
        table, step, count = struct.unpack_from("<32xQ14xHH", self._contents)
        for at in range(table, table + count * step, step):
            offset, start, size = struct.unpack_from("<8xQQ8xQ", self._contents, at)
            if start <= address < start + size:
                return offset + address - start
        raise ValueError(f"no segment holds address {address}")

    def _list(self, key):
        root = self._get("get_data_metadata", self._data)
        node = self._get("metadata_lookup", root, key.encode())
        size = self._get("get_metadata_list_size", node).value
        return [
            self._get("index_list_metadata", node, c_size_t(i)) for i in range(size)
        ]

    def _string(self, node):
        return self._text("get_metadata_string", node)

    def _text(self, function, handle):
        size = c_size_t()
        self._call(function, handle, byref(size), None)
        text = ctypes.create_string_buffer(size.value)
        self._call(function, handle, byref(size), text)
        return text.value.decode()

    def _get(self, function, *arguments):
        """Every handle and number that comgr returns has 64 bits."""
        result = c_uint64()
        self._call(function, *arguments, byref(result))
        return result

    def _call(self, function, *arguments):
        if status := getattr(self._library, f"amd_comgr_{function}")(*arguments):
            raise RefusedError(f"amd_comgr_{function} returned {status}")
