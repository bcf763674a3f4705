"""Runs layers in turn with resident and with offloaded experts, and prints each
cache's counts. Fails at the first run whose bits differ, or, if the CPU may help,
whose values do by more than its rounding.

The executor must be found when a process starts, so the tests start this."""

import dataclasses
import json
import os
import sys

import numpy as np

import moec


def make_inputs(layer, tokens, experts, rng):
    def draw(port):
        shape = (tokens, *port.shape[1:])
        if port.type == "i32":
            return rng.integers(-1, experts + 1, shape, np.int32)
        return rng.standard_normal(shape, np.float32)

    return [draw(port) for port in layer.inputs]


def main(
    resident, offloaded, model, experts, caches, token_counts, gpu_only, row_bound
):
    def bind(path, **options):
        artifact = moec.load(path)
        return [artifact.bind(model, index, **options) for index in artifact.layers]

    # The first split of the misses follows the number of cores.
    if "MOE_EXECUTOR_SLOW_LINK" in os.environ:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    references = bind(resident)
    options = {"gpu_only": gpu_only, "threads": 2}
    contexts = [bind(offloaded, expert_cache=size, **options) for size in caches]
    rng = np.random.default_rng(0)
    for tokens in token_counts:
        for reference, *layers in zip(references, *contexts, strict=True):
            inputs = make_inputs(reference, tokens, experts, rng)
            expected = reference(*inputs)
            assert np.isfinite(expected).all()
            for size, layer in zip(caches, layers, strict=True):
                actual = layer(*inputs)
                same = actual.tobytes() == expected.tobytes()
                if not gpu_only:
                    error, norm = np.linalg.norm([actual - expected, expected], axis=-1)
                    same = np.linalg.norm(error) <= 3e-2 * np.linalg.norm(norm)
                    same &= (error <= row_bound * norm).all()
                assert same, f"other bits at {tokens} tokens with a cache of {size}"
    counts = [dataclasses.asdict(layers[0].expert_cache()) for layers in contexts]
    print(json.dumps(counts))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
