"""The sets of jobs that a run can name."""

from collections.abc import Callable, Iterable
from itertools import product

from bench.kernels.layer_job import LayerJob
from bench.kernels.parts import SORTED_PAIRS, BlockJob, GemmJob, ReductionJob, SortJob
from bench.kernels.workload import FP8, ROUTINGS, SHAPES, TYPES, Experts
from bench.peers.catalog import peers_of
from moec_testing.models import REAL_SHAPES

Job = LayerJob | BlockJob | SortJob | ReductionJob | GemmJob

MAIN_GGUF_TYPES = ("q4_k", "q6_k", "q8_0", "mxfp4")
TORCH_TYPES = ("bf16", FP8.name, "mxfp4_a16")
_FORKS_TYPES = ("tq3_1s", "tq4_1s")
"""ggml itself cannot decode these, so their results could not be checked."""
TOKENS = (1, 4, 16, 64, 512, 2048, 8192)
_FEWER_TOKENS = (1, 16, 64, 512, 2048)
_NEIGHBOURS = (
    *(1, 2, 3, 4, 5, 6, 8, 9, 12, 16, 17, 24, 32, 33, 48, 63, 64, 65, 96, 128, 129),
    *(192, 256, 257, 384, 512, 513, 767, 768, 1024, 1025, 1536, 2048, 2049),
)
_QWEN = "qwen3-30b-a3b"


def layers(
    preset: str,
    shapes: Iterable[str],
    types: Iterable[str],
    tokens: Iterable[int],
    routings: Iterable[str] = ("uniform",),
) -> list[Job]:
    counts, kinds = tuple(sorted(set(tokens))), tuple(dict.fromkeys(routings))
    return [
        LayerJob(preset, Experts.parse(shape, name), counts, kinds, peers_of(name))
        for name, shape in product(dict.fromkeys(types), dict.fromkeys(shapes))
    ]


def _table() -> list[Job]:
    return layers("table", REAL_SHAPES, MAIN_GGUF_TYPES + TORCH_TYPES, TOKENS, ROUTINGS)


def _parts() -> list[Job]:
    jobs: list[Job] = [GemmJob(), SortJob(), ReductionJob()]
    for shape, model in REAL_SHAPES.items():
        experts = Experts.parse(shape, "q4_k" if model.hidden % 256 == 0 else "mxfp4")
        longest = (SORTED_PAIRS // model.used,) if model.experts == 256 else ()
        jobs.append(BlockJob(experts, (1, 16, 512, 2048, *longest)))
    return jobs


def _types() -> list[Job]:
    left_out = MAIN_GGUF_TYPES + TORCH_TYPES + _FORKS_TYPES
    others = (name for name in TYPES if name not in left_out)
    return layers("types", [_QWEN], others, _FEWER_TOKENS)


def _sweep() -> list[Job]:
    others = (name for name in SHAPES if name not in REAL_SHAPES)
    return [
        *layers("sweep", [_QWEN, "mixtral-8x7b"], ["q4_k"], _NEIGHBOURS),
        *layers("shapes", others, ["q8_0"], _FEWER_TOKENS),
    ]


def _smoke() -> list[Job]:
    """Every kind of job and every peer, at small sizes."""
    shape = "1024x64x2x512"
    return [
        *layers("smoke", [shape], ["q4_k"], (1, 64), ROUTINGS),
        BlockJob(Experts.parse(shape, "q4_k"), (1, 64)),
        SortJob(tokens=512),
        ReductionJob(tokens=64),
        GemmJob(experts=4, rows=64, columns=512, depth=256),
        *layers("smoke", [shape], TORCH_TYPES, (1, 64)),
    ]


PRESETS: dict[str, Callable[[], list[Job]]] = {
    "table": _table,
    "parts": _parts,
    "types": _types,
    "sweep": _sweep,
    "smoke": _smoke,
}
