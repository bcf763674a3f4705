"""The one stopwatch that times every side."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.kernels.workload import Activations

SAMPLE_SECONDS = 0.005
LONG_SECONDS = 0.01
WARM_UPS = 3
"""ggml captures its CUDA graph in the second run."""

Action = Callable[[], object]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    """Of one call."""
    y: Activations
    """The last call's result."""
    workspace_bytes: int | None = None
    note: str = ""


def sample_seconds(enqueue: Action, wait: Action, repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        enqueue()
    wait()
    return (time.perf_counter() - start) / repeats


def median_seconds(enqueue: Action, wait: Action) -> float:
    """The time of one `enqueue`, from samples that keep the device's queue full."""
    estimate = min(sample_seconds(enqueue, wait) for _ in range(WARM_UPS))
    repeats = math.ceil(SAMPLE_SECONDS / estimate)
    samples = 3 if estimate > LONG_SECONDS else 5
    return statistics.median(
        sample_seconds(enqueue, wait, repeats) for _ in range(samples)
    )
