"""Checks a sample of each result against float64 on the dequantised weights."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from bench.kernels.workload import (
    FP8,
    MXFP4,
    Activations,
    Call,
    Floats,
    Weights,
    as_floats,
)
from bench.peers.ggml_library import Ggml
from moec_testing.formats import Bytes, Format

Doubles = NDArray[np.float64]

PEER_ERROR_LIMIT = 1e-1
"""It only shows that a peer did the work: FP8 activations alone cost 4e-2."""
_CHECKED_TOKENS = 32
"""Rows' errors vary so much that a few rows cannot rank two sides."""
_THREADS = 8
_ELEMENTS_AT_ONCE = 1 << 18
_E2M1 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()


def error_limit(form: Format, allows_fp8: bool = False) -> float:
    if allows_fp8 and form == FP8:
        return 6e-2
    return 3e-2 if form.is_quantized else 1e-2


def relative_error(actual: Activations, expected: Doubles) -> float:
    """In the L2 norm. NaN counts as infinite."""
    error = np.linalg.norm(as_floats(actual) - expected) / np.linalg.norm(expected)
    return float(error) if np.isfinite(error) else float("inf")


def choose_tokens(results: list[Activations]) -> list[int]:
    """Among them are those on which the first result differs most from each other
    one, so a fault in any row of any shows."""
    first, count = as_floats(results[0]), len(results[0])
    tokens = set(np.linspace(0, count - 1, _CHECKED_TOKENS).astype(int).tolist())
    for other in results[1:]:
        apart = first - as_floats(other)
        tokens.add(int(np.argmax(np.einsum("th,th->t", apart, apart))))
    return sorted(tokens)


def _e4m3_values() -> Floats:
    exponent, fraction = np.divmod(np.arange(128), 8)
    levels = np.where(exponent, (8 + fraction) * 2.0**exponent, 2 * fraction) / 1024
    return np.concatenate([levels, -levels]).astype(np.float32)


class Reference:
    """ggml is needed only for its own formats, MXFP4 apart."""

    def __init__(self, form: Format, weights: Weights, ggml: Ggml | None) -> None:
        self._format = form
        self._weights = weights
        self._ggml = ggml
        self._e4m3 = _e4m3_values()

    def _decode(self, rows: Bytes) -> Doubles:
        if self._format == FP8:
            blocks = rows.reshape(len(rows), -1, FP8.block_bytes)
            scales = blocks.view(np.float32)[..., :1].astype(np.float64)
            return (self._e4m3.take(blocks[..., 4:]) * scales).reshape(len(rows), -1)
        if self._format.name == "bf16":
            return as_floats(rows.view(np.uint16)).astype(np.float64)
        if self._format == MXFP4 and not self._ggml:
            blocks = rows.reshape(len(rows), -1, MXFP4.block_bytes)
            codes = np.concatenate([blocks[..., 1:] & 15, blocks[..., 1:] >> 4], -1)
            values: Doubles = _E2M1.take(codes) * np.exp2(blocks[..., :1] - 127.0)
            return values.reshape(len(rows), -1)
        assert self._ggml
        return self._ggml.dequantize(self._format, rows).astype(np.float64)

    def multiply(self, part: str, expert: int, vectors: Doubles) -> Doubles:
        matrix = self._weights[part][expert]
        step = max(_ELEMENTS_AT_ONCE // vectors.shape[1], 1)
        pieces = (matrix[at : at + step] for at in range(0, len(matrix), step))
        return np.hstack([vectors @ self._decode(piece).T for piece in pieces])

    def outputs(self, samples: list[tuple[Call, list[int]]]) -> list[Doubles]:
        """y for some tokens of each call. All at once, to decode an expert once."""
        x = np.vstack([as_floats(call.x[tokens]) for call, tokens in samples])
        ids = np.vstack([call.ids[tokens] for call, tokens in samples])
        factors = np.vstack([call.route_weights[tokens] for call, tokens in samples])
        pairs = defaultdict(list)
        for pair, expert in np.ndenumerate(ids):
            pairs[int(expert)].append(pair)
        slots = np.empty((*ids.shape, x.shape[1]))

        def run_expert(expert: int) -> None:
            token, slot = np.transpose(pairs[expert])
            vectors = x[token].astype(np.float64)
            gate, up = (self.multiply(part, expert, vectors) for part in ("gate", "up"))
            hidden = gate / (1 + np.exp(-gate)) * up
            slots[token, slot] = self.multiply("down", expert, hidden)

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(run_expert, pairs))
        y = (slots * factors[..., None]).sum(axis=1)
        return np.split(y, np.cumsum([len(tokens) for _, tokens in samples])[:-1])
