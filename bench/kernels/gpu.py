"""CUDA graphs, and the card's two ceilings."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from bench.kernels.native import BenchError, Library, created
from bench.kernels.timing import median_seconds
from moec_testing.formats import encode_floats

_NON_BLOCKING_STREAM = 1
_THREAD_LOCAL_CAPTURE = 1
_CUBLAS_TRANSPOSE = 1
_CUBLAS_BF16 = 14
_CUBLAS_COMPUTE_F32 = 68
_CUBLAS_DEFAULT_ALGORITHM = -1


def _checked(library: Library, name: str) -> Callable[..., None]:
    function = library.function(name, ctypes.c_int)

    def call(*arguments: object) -> None:
        if status := function(*arguments):
            raise BenchError(f"{name} failed with status {status}")

    return call


def has_gpu() -> bool:
    try:
        _checked(Library("libcuda.so.1"), "cuInit")(0)
    except BenchError:
        return False
    return True


class Gpu:
    """A stream in the first card's primary context."""

    def __init__(self) -> None:
        self._driver = partial(_checked, Library("libcuda.so.1"))
        self._driver("cuInit")(0)
        context = created(self._driver("cuDevicePrimaryCtxRetain"), 0)
        self._driver("cuCtxPushCurrent_v2")(context)
        self.stream = created(self._driver("cuStreamCreate"), _NON_BLOCKING_STREAM)
        self.wait = partial(self._driver("cuStreamSynchronize"), self.stream)

    def name(self) -> str:
        text = ctypes.create_string_buffer(256)
        self._driver("cuDeviceGetName")(text, len(text), 0)
        return text.value.decode()

    def is_healthy(self) -> bool:
        """After a kernel's fault, every later call in the process fails."""
        try:
            self._driver("cuCtxSynchronize")()
        except BenchError:
            return False
        return True

    def capture(
        self, enqueue: Callable[[], None], cleanup: ExitStack
    ) -> Callable[[], None]:
        """Returns a function that replays what `enqueue` puts on the stream."""
        self._driver("cuStreamBeginCapture_v2")(self.stream, _THREAD_LOCAL_CAPTURE)
        enqueue()
        graph = created(self._driver("cuStreamEndCapture"), self.stream, at=1)
        cleanup.callback(self._driver("cuGraphDestroy"), graph)
        instance = created(self._driver("cuGraphInstantiateWithFlags"), graph, 0)
        cleanup.callback(self._driver("cuGraphExecDestroy"), instance)
        return partial(self._driver("cuGraphLaunch"), instance, self.stream)

    def _random_bf16(self, size: int, cleanup: ExitStack) -> int:
        """Zeros would let the card run at a higher clock than real data does."""
        memory = created(self._driver("cuMemAlloc_v2"), size)
        cleanup.callback(self._driver("cuMemFree_v2"), memory)
        normals = np.random.default_rng(0).standard_normal(4 << 20, np.float32)
        piece = encode_floats(normals, "bf16")
        for start in range(0, size, piece.nbytes):
            count = min(piece.nbytes, size - start)
            self._driver("cuMemcpyHtoD_v2")(memory + start, piece, count)
        self._driver("cuStreamSynchronize")(None)
        return memory

    def copy_bandwidth(self) -> float:
        """Bytes read and written in a second."""
        size = 1 << 30
        with ExitStack() as cleanup:
            source, target = (self._random_bf16(size, cleanup) for _ in range(2))
            copy = self._driver("cuMemcpyDtoDAsync_v2")
            enqueue = partial(copy, target, source, size, self.stream)
            return 2 * size / median_seconds(enqueue, self.wait)

    def matmul_rate(self, cublas: Library) -> float:
        """Operations in a second, of cuBLAS on bf16."""
        n = 8192
        with ExitStack() as cleanup:
            handle = created(_checked(cublas, "cublasCreate_v2"))
            cleanup.callback(_checked(cublas, "cublasDestroy_v2"), handle)
            _checked(cublas, "cublasSetStream_v2")(handle, self.stream)
            a, b, c = (
                (self._random_bf16(2 * n * n, cleanup), _CUBLAS_BF16, n) for _ in "abc"
            )
            one, zero = (ctypes.byref(ctypes.c_float(value)) for value in (1, 0))
            enqueue = partial(
                _checked(cublas, "cublasGemmEx"),
                *(handle, _CUBLAS_TRANSPOSE, 0, n, n, n),
                *(one, *a, *b, zero, *c),
                *(_CUBLAS_COMPUTE_F32, _CUBLAS_DEFAULT_ALGORITHM),
            )
            return 2 * n**3 / median_seconds(enqueue, self.wait)
