"""Runs the routed experts through ggml as llama.cpp does: the same nodes in the
same order, placed by ggml's scheduler, so that its fusions and CUDA graphs apply."""

import ctypes
from contextlib import ExitStack
from functools import partial
from itertools import cycle

import numpy as np

from bench.kernels.native import BenchError
from bench.kernels.timing import Measurement, median_seconds
from bench.kernels.workload import Call, Experts, Weights
from bench.peers.ggml_library import Ggml, InitParams

_F32 = 0
_I32 = 26
_WEIGHTS_USAGE = 1


class GgmlExperts:
    """`backends` starts with the one to time, and ends with the CPU's."""

    def __init__(
        self,
        ggml: Ggml,
        backends: list[int],
        experts: Experts,
        weights: Weights,
        cleanup: ExitStack,
    ) -> None:
        self._ggml = ggml
        self._backends = backends
        self._model = model = experts.model
        context = self._new_context(3 * experts.copies, cleanup)

        def declare(part: str) -> int:
            sizes = (model.hidden, model.width)[:: -1 if part == "down" else 1]
            kind = experts.format.ggml_type
            return int(ggml.new_tensor_3d(context, kind, *sizes, model.experts))

        self._layers = [
            {part: declare(part) for part in weights} for _ in range(experts.copies)
        ]
        ggml.backend_buffer_set_usage(self._allocate(context, cleanup), _WEIGHTS_USAGE)
        for layer in self._layers:
            for part, data in weights.items():
                ggml.backend_tensor_set(layer[part], data, 0, data.nbytes)

    def _new_context(self, tensors: int, cleanup: ExitStack) -> int:
        ggml = self._ggml
        size = tensors * ggml.tensor_overhead()
        size += ggml.graph_overhead_custom(tensors, False)
        context = ggml.init(InitParams(size, None, True))
        cleanup.callback(ggml.free, context)
        return int(context)

    def _allocate(self, context: int, cleanup: ExitStack) -> int:
        buffer = self._ggml.backend_alloc_ctx_tensors(context, self._backends[0])
        if not buffer:
            raise BenchError("ggml ran out of memory")
        cleanup.callback(self._ggml.backend_buffer_free, buffer)
        return int(buffer)

    def _upload(self, calls: list[Call], cleanup: ExitStack) -> list[list[int]]:
        ggml, hidden, used = self._ggml, self._model.hidden, self._model.used
        tokens = len(calls[0].x)
        context = self._new_context(3 * len(calls), cleanup)
        inputs = [
            [
                ggml.new_tensor_2d(context, _F32, hidden, tokens),
                ggml.new_tensor_2d(context, _I32, used, tokens),
                ggml.new_tensor_3d(context, _F32, 1, used, tokens),
            ]
            for _ in calls
        ]
        self._allocate(context, cleanup)
        for tensors, call in zip(inputs, calls, strict=True):
            arrays = (call.x, call.ids, call.route_weights)
            for tensor, array in zip(tensors, arrays, strict=True):
                ggml.backend_tensor_set(tensor, array, 0, array.nbytes)
        return inputs

    def _add_block(
        self,
        context: int,
        graph: int,
        layer: dict[str, int],
        inputs: list[int],
        tokens: int,
    ) -> int:
        ggml, hidden, used = self._ggml, self._model.hidden, self._model.used
        x, ids, route_weights = inputs

        def emit(node: int) -> int:
            ggml.build_forward_expand(graph, node)
            return node

        x = ggml.reshape_3d(context, x, hidden, 1, tokens)
        up = ggml.mul_mat_id(context, layer["up"], x, ids)
        gate = ggml.mul_mat_id(context, layer["gate"], x, ids)
        if not ggml.backend_supports_op(self._backends[0], up):
            raise BenchError("ggml cannot run this type on this device")
        activated = ggml.swiglu_split(context, gate, up)
        down = ggml.mul_mat_id(context, layer["down"], activated, ids)
        weighted = emit(ggml.mul(context, down, route_weights))
        row = 4 * hidden
        total, *slots = (
            emit(ggml.view_2d(context, weighted, hidden, tokens, used * row, j * row))
            for j in range(used)
        )
        for slot in slots:
            total = emit(ggml.add(context, total, slot))
        return total if slots else emit(ggml.cont(context, total))

    def measure(self, calls: list[Call]) -> Measurement:
        ggml = self._ggml
        y = np.empty_like(calls[-1].x)
        nodes = len(calls) * (2 * self._model.used + 32)
        with ExitStack() as cleanup:
            context = self._new_context(nodes, cleanup)
            graph = ggml.new_graph_custom(context, nodes, False)
            for layer, inputs in zip(cycle(self._layers), self._upload(calls, cleanup)):
                output = self._add_block(context, graph, layer, inputs, len(y))
                ggml.set_output(output)

            backends = (ctypes.c_void_p * len(self._backends))(*self._backends)
            scheduler = ggml.backend_sched_new(
                backends, None, len(backends), nodes, False, True
            )
            cleanup.callback(ggml.backend_sched_free, scheduler)
            if not ggml.backend_sched_alloc_graph(scheduler, graph):
                raise BenchError("ggml ran out of memory")

            def enqueue() -> None:
                if ggml.backend_sched_graph_compute_async(scheduler, graph):
                    raise BenchError("ggml failed to compute the graph")

            wait = partial(ggml.backend_sched_synchronize, scheduler)
            seconds = median_seconds(enqueue, wait)
            ggml.backend_tensor_get(output, y, 0, y.nbytes)
        return Measurement(seconds / len(calls), y)
