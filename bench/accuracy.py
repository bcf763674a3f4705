"""Checks results against float64 on the weights as ggml dequantises them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from ggml_library import Ggml
from moec_testing.formats import Bytes, Format
from workload import Call, Floats

Doubles = NDArray[np.float64]


def error_limit(form: Format) -> float:
    return 3e-2 if form.is_quantized else 1e-2


def relative_errors(
    ggml: Ggml,
    form: Format,
    weights: dict[str, Bytes],
    call: Call,
    results: tuple[Floats, Floats],
) -> list[float]:
    """L2 errors over a few tokens. One is the token on which the two results
    differ most, so a fault in any row of one of them shows."""

    def multiply(part: str, expert: int, vector: Doubles) -> Doubles:
        matrix = ggml.dequantize(form, weights[part][expert])
        return np.asarray(np.einsum("rc,c->r", matrix, vector))

    def contribution(pair: tuple[int, int]) -> Doubles:
        expert, x = call.ids[pair], call.x[pair[0]].astype(np.float64)
        gate, up = multiply("gate", expert, x), multiply("up", expert, x)
        down = multiply("down", expert, gate / (1 + np.exp(-gate)) * up)
        return down * float(call.route_weights[pair])

    count, used = call.ids.shape
    apart = np.linalg.norm(results[0] - results[1], axis=1)
    tokens = sorted({0, count // 2, count - 1, int(np.argmax(apart))})
    with ThreadPoolExecutor() as pool:
        pairs = [(token, slot) for token in tokens for slot in range(used)]
        parts = np.stack(list(pool.map(contribution, pairs)))
    expected = parts.reshape(len(tokens), used, -1).sum(axis=1)
    scale = np.linalg.norm(expected)
    return [float(np.linalg.norm(y[tokens] - expected) / scale) for y in results]
