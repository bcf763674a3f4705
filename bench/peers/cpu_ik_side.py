"""Runs a whole Qwen3 block on ik_llama.cpp's CPU kernels, with its fused ops."""

import ctypes
import os
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np

from bench.kernels.native import BenchError, Library
from bench.kernels.timing import Measurement, median_seconds
from bench.kernels.workload import Call, Experts, Floats, Weights
from bench.peers.ggml_library import InitParams

_F32 = 0
_RESULTS: dict[str, Any] = {
    "graph_compute": ctypes.c_int,
    "type_name": ctypes.c_char_p,
    "unary_op_name": ctypes.c_char_p,
}


class _Plan(ctypes.Structure):
    """A ggml_cplan, with room for the fields that follow."""

    _fields_ = (
        ("work_size", ctypes.c_size_t),
        ("work_data", ctypes.c_void_p),
        ("rest", ctypes.c_uint64 * 32),
    )


class Ik:
    """`ik.name(...)` calls the fork's `ggml_name`, beside the ggml of llama.cpp."""

    def __init__(self, folder: Path) -> None:
        self.library = Library(folder / "libggml.so", os.RTLD_DEEPBIND)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        result = _Plan if name == "graph_plan" else _RESULTS.get(name, ctypes.c_void_p)
        return self.library.function(f"ggml_{name}", result)

    def has_type(self, experts: Experts) -> bool:
        name = self.type_name(experts.format.ggml_type) or b""
        return name.decode().lower() == experts.format.name


class IkBlock:
    """Routes for itself. With `repack` it is set up as by the fork's -rtr."""

    def __init__(
        self,
        ik: Ik,
        experts: Experts,
        weights: Weights,
        router: Floats,
        repack: bool,
        cleanup: ExitStack,
    ) -> None:
        self._ik = ik
        self._model = model = experts.model
        size = experts.copies * sum(data.nbytes for data in weights.values())
        context = self._new_context(size + router.nbytes, cleanup)
        self._router = self._load(context, _F32, router.shape[::-1], router)
        self._layers: list[dict[str, int]] = [{} for _ in range(experts.copies)]
        for layer in self._layers:
            for part, data in weights.items():
                sizes = (model.hidden, model.width)[:: -1 if part == "down" else 1]
                kind = experts.format.ggml_type
                layer[part] = self._load(context, kind, (*sizes, model.experts), data)
                if repack:
                    ik.library.function("iqk_repack_tensor", None)(layer[part])

    def _new_context(self, size: int, cleanup: ExitStack) -> int:
        for_graph = 16 << 20
        context = self._ik.init(InitParams(size + for_graph, None, False))
        if not context:
            raise BenchError("ik_llama.cpp ran out of memory")
        cleanup.callback(self._ik.free, context)
        return int(context)

    def _load(self, context: int, kind: int, sizes: tuple[int, ...], data: Any) -> int:
        tensor = self._ik.new_tensor_3d(context, kind, *(*sizes, 1)[:3])
        ctypes.memmove(self._ik.get_data(tensor), data.ctypes.data, data.nbytes)
        return int(tensor)

    def _add_block(
        self, context: int, graph: int, layer: dict[str, int], x: Floats
    ) -> int:
        ik, model, tokens = self._ik, self._model, len(x)
        rows = self._load(context, _F32, x.shape[::-1], x)
        # Its fused router counts on this, which its allocator always does.
        scores = ik.soft_max_inplace(context, ik.mul_mat(context, self._router, rows))
        ids = ik.top_k(context, scores, model.used)
        scores = ik.reshape_3d(context, scores, 1, model.experts, tokens)
        chosen = ik.get_rows(context, scores, ids)
        chosen = ik.reshape_2d(context, chosen, model.used, tokens)
        shares = ik.div(context, chosen, ik.sum_rows(context, chosen))
        shares = ik.reshape_3d(context, shares, 1, model.used, tokens)
        ik.build_forward_expand(graph, shares)
        rows = ik.reshape_3d(context, rows, model.hidden, 1, tokens)
        silu = next(op for op in count() if ik.unary_op_name(op) == b"SILU")
        hidden = ik.moe_up_gate(context, layer["up"], layer["gate"], rows, ids, silu)
        down = ik.mul_mat_id(context, layer["down"], hidden, ids)
        output = ik.mul_multi_add(context, down, shares)
        ik.build_forward_expand(graph, output)
        return int(output)

    def measure(self, calls: list[Call]) -> Measurement:
        ik, model = self._ik, self._model
        y = np.empty_like(calls[-1].x)
        floats = (model.used + 2) * (model.hidden + model.width) + 4 * model.experts
        with ExitStack() as cleanup:
            context = self._new_context(4 * floats * len(y) * len(calls), cleanup)
            graph = ik.new_graph_custom(context, 32 * len(calls), False)
            for layer, call in zip(cycle(self._layers), calls):
                output = self._add_block(context, graph, layer, call.x)
            plan = ik.graph_plan(graph, len(os.sched_getaffinity(0)))
            work = np.empty(plan.work_size, np.uint8)
            plan.work_data = work.ctypes.data

            def compute() -> None:
                if ik.graph_compute(graph, ctypes.byref(plan)):
                    raise BenchError("ik_llama.cpp failed to compute the graph")

            seconds = median_seconds(compute, lambda: None)
            ctypes.memmove(y.ctypes.data, ik.get_data(output), y.nbytes)
        return Measurement(seconds / len(calls), y)
