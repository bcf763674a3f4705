"""The one stopwatch that times both sides."""

import math
import statistics
import time
from collections.abc import Callable

SAMPLE_SECONDS = 0.01
SAMPLES = 7
WARM_UPS = 3
"""ggml captures its CUDA graph in the second run."""


def median_seconds(enqueue: Callable[[], object], wait: Callable[[], object]) -> float:
    """The time of one `enqueue`, from samples that keep the device's queue full."""

    def sample(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            enqueue()
        wait()
        return (time.perf_counter() - start) / repeats

    estimate = min(sample(1) for _ in range(WARM_UPS))
    repeats = math.ceil(SAMPLE_SECONDS / estimate)
    return statistics.median(sample(repeats) for _ in range(SAMPLES))
