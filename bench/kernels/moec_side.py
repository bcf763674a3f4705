"""Runs an artifact through the moec package."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import moec
from bench.kernels.machine import Setup
from bench.kernels.native import BenchError
from bench.kernels.timing import Measurement, median_seconds
from bench.kernels.workload import Call, Weights
from moec._devices import HOST, device_of_target
from moec._native import Handle

Arrays = Sequence[NDArray[Any]]


@contextmanager
def _as_bench_errors() -> Iterator[None]:
    try:
        yield
    except moec.Error as error:
        raise BenchError(str(error)) from None


@_as_bench_errors()
def check_runtime() -> None:
    """Fails if libmoert cannot be loaded."""
    HOST.target()


def _addresses(buffers: list[Handle]) -> list[int]:
    return [memory.address for memory in buffers]


class Moec:
    """One artifact. What it holds is released with `cleanup`."""

    @_as_bench_errors()
    def __init__(self, path: Path, setup: Setup, cleanup: ExitStack) -> None:
        self._gpu = setup.gpu()
        self._backend = setup.backend
        self._artifact = moec.load(path)
        self._layers: list[moec.Layer] = []
        cleanup.callback(vars(self).clear)
        target = self._artifact.targets[0]
        if str(device_of_target(target, 0)).partition(":")[0] != setup.backend:
            raise BenchError(f"{path} is for {target}; give that --target")

    @_as_bench_errors()
    def bind(self, weights: Weights) -> None:
        """Adds a copy of the layer. Calls take the copies in turn."""
        if self._backend == "cpu":
            weights = {name: data.copy() for name, data in weights.items()}
        self._layers.append(self._artifact.bind(weights))

    @_as_bench_errors()
    def run(self, inputs_of_calls: Sequence[Arrays], outputs: Arrays) -> float:
        """Returns the seconds of one call. `outputs` get the last call's results."""
        for output in outputs:
            output.view(np.uint8).fill(255)  # NaN, where nothing is written.
        # With no library for arrays on the GPU, this works below the public API.
        context = self._layers[0]._runner.context
        workspace = context.shared_workspace(max(len(c[0]) for c in inputs_of_calls))
        stream = self._gpu.stream if self._gpu else 0
        buffers = [
            [list(map(context.upload, arrays)) for arrays in (inputs, outputs)]
            for inputs in inputs_of_calls
        ]
        unwanted = [0] * (len(self._layers[0].outputs) - len(outputs))
        runs = [
            (len(inputs[0]), _addresses(given), _addresses(wanted) + unwanted)
            for inputs, (given, wanted) in zip(inputs_of_calls, buffers, strict=True)
        ]

        def enqueue() -> None:
            for layer, run in zip(cycle(self._layers), runs):
                layer._runner.launch(*run, stream, workspace)

        with ExitStack() as cleanup:
            if self._gpu:
                replay = self._gpu.capture(enqueue, cleanup)
                seconds = median_seconds(replay, self._gpu.wait)
            else:
                # A copy waits for the launches before it, even one of no bytes.
                nothing = (buffers[0][1][0], np.empty(0))
                seconds = median_seconds(enqueue, partial(context.download, *nothing))
        for output, memory in zip(outputs, buffers[-1][1], strict=True):
            context.download(memory, output)
        return seconds / len(runs)

    def measure(self, calls: list[Call]) -> Measurement:
        y = np.empty_like(calls[-1].x)
        seconds = self.run([(c.x, c.ids, c.route_weights) for c in calls], [y])
        return Measurement(seconds, y, self._artifact.workspace_bytes(len(y)))
