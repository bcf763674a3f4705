"""Runs a whole Qwen3 block on ggml's CPU back end, set up as llama.cpp does."""

import ctypes
import os
from contextlib import ExitStack
from itertools import count, takewhile

from bench.kernels.native import BenchError
from bench.kernels.workload import Experts, Floats, Weights
from bench.peers.ggml_library import Ggml
from bench.peers.ggml_side import GgmlExperts

_F32 = 0
_I32 = 26


class _PoolParams(ctypes.Structure):
    """Room for a ggml_threadpool_params, which ggml fills in."""

    _fields_ = (("words", ctypes.c_uint64 * 256),)


def open_cpu(ggml: Ggml) -> int:
    """With threads that outlive a graph."""
    backend, library = ggml.open_backend("cpu")
    params = ctypes.byref(_PoolParams())
    ggml.threadpool_params_init(params, len(os.sched_getaffinity(0)))
    pool = library.function("ggml_threadpool_new")(params)
    library.function("ggml_backend_cpu_set_threadpool", None)(backend, pool)
    return backend


class GgmlBlock(GgmlExperts):
    """Routes for itself, and ignores the calls' ids and weights."""

    def __init__(
        self,
        ggml: Ggml,
        backend: int,
        experts: Experts,
        weights: Weights,
        router: Floats,
        repack: bool,
        cleanup: ExitStack,
    ) -> None:
        self._ggml = ggml
        self._backends = [backend]
        self._buffer_type = self._plain = ggml.backend_get_default_buffer_type(backend)
        if repack:
            usable = (t for t in self._extra_types() if self._takes(t, experts))
            self._buffer_type = next(usable, self._plain)
        self.is_repacked = self._buffer_type != self._plain
        super().__init__(ggml, [backend], experts, weights, cleanup)

        self._buffer_type = self._plain
        context = self._new_context(1, cleanup)
        self._router = ggml.new_tensor_2d(context, _F32, *router.shape[::-1])
        self._allocate(context, cleanup)
        ggml.backend_tensor_set(self._router, router, 0, router.nbytes)

    def _extra_types(self) -> list[int]:
        ggml = self._ggml
        device = ggml.backend_get_device(self._backends[0])
        address = ggml.backend_reg_get_proc_address(
            ggml.backend_dev_backend_reg(device), b"ggml_backend_dev_get_extra_bufts"
        )
        pointer = ctypes.c_void_p
        types = ctypes.CFUNCTYPE(ctypes.POINTER(pointer), pointer)(address)(device)
        return list(takewhile(bool, (types[i] for i in count())))

    def _takes(self, buffer_type: int, experts: Experts) -> bool:
        """Whether experts in such a buffer can be multiplied."""
        ggml, model = self._ggml, experts.model
        with ExitStack() as cleanup:
            context = self._new_context(4, cleanup)
            kind = experts.format.ggml_type
            weight = ggml.new_tensor_3d(context, kind, model.hidden, model.width, 2)
            buffer = ggml.backend_alloc_ctx_tensors_from_buft(context, buffer_type)
            cleanup.callback(ggml.backend_buffer_free, buffer)
            x = ggml.new_tensor_3d(context, _F32, model.hidden, 1, 512)
            ids = ggml.new_tensor_2d(context, _I32, 2, 512)
            product = ggml.mul_mat_id(context, weight, x, ids)
            return bool(ggml.backend_supports_op(self._backends[0], product))

    def _allocate(self, context: int, cleanup: ExitStack) -> int:
        ggml = self._ggml
        buffer = ggml.backend_alloc_ctx_tensors_from_buft(context, self._buffer_type)
        if not buffer:
            raise BenchError("ggml ran out of memory")
        cleanup.callback(ggml.backend_buffer_free, buffer)
        return int(buffer)

    def _add_block(
        self,
        context: int,
        graph: int,
        layer: dict[str, int],
        inputs: list[int],
        tokens: int,
    ) -> int:
        ggml, experts, used = self._ggml, self._model.experts, self._model.used
        x = inputs[0]
        scores = ggml.soft_max(context, ggml.mul_mat(context, self._router, x))
        ids = ggml.argsort_top_k(context, scores, used)
        scores = ggml.reshape_3d(context, scores, 1, experts, tokens)
        chosen = ggml.get_rows(context, scores, ids)
        chosen = ggml.reshape_2d(context, chosen, used, tokens)
        limits = map(ctypes.c_float, (2**-14, float("inf")))
        total = ggml.clamp(context, ggml.sum_rows(context, chosen), *limits)
        shares = ggml.div(context, chosen, total)
        shares = ggml.reshape_3d(context, shares, 1, used, tokens)
        ggml.build_forward_expand(graph, shares)
        return super()._add_block(context, graph, layer, [x, ids, shares], tokens)
