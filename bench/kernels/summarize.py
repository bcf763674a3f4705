#!/usr/bin/env python3
"""Turns the JSON of compare.py into a Markdown summary and an SVG plot."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench.kernels.plot import draw
from bench.kernels.results import Cell, Report, show
from bench.peers.catalog import BASELINES

BANDS = {"1 token": (1, 1), "4 to 64": (4, 64), "512 and up": (512, sys.maxsize)}
CLIFF = 1.2
"""A step between token counts that is this much beyond what the work explains."""
ERROR_OVER_PEER = 1.25

Ratio = Callable[[Cell], float | None]


def _over_best(cell: Cell) -> float | None:
    return cell.speed_up


def _over_baselines(cell: Cell) -> float | None:
    return cell.speed_up_over(BASELINES)


def _over_accurate(cell: Cell) -> float | None:
    errors = {peer: cell.sides[peer].error or 0 for peer in cell.peers}
    return cell.speed_up_over(p for p in errors if errors[p] <= cell.error_limit)


_WITH_RIVALS: dict[str, Ratio] = {
    "all peers": _over_best,
    "peers inside moec's error bound": _over_accurate,
}


@dataclass(frozen=True)
class Target:
    """Speed-ups over the best peer, one for each band."""

    title: str
    types: tuple[str, ...]
    baselines: str = ""
    mean: tuple[float, float, float] | None = None
    worst: tuple[float, float, float] | None = None


TARGETS = (
    Target(
        "Q4_K, Q6_K, Q8_0, MXFP4",
        ("q4_k", "q6_k", "q8_0", "mxfp4"),
        "ggml",
        mean=(1.5, 2, 4),
        worst=(1.15, 1.3, 2.5),
    ),
    Target(
        "bf16, FP8",
        ("bf16", "e4m3_g128"),
        "vllm and torch",
        mean=(1.1, 1, 1.2),
        worst=(1, 0.98, 1),
    ),
    Target("MXFP4 with x and y in bf16", ("mxfp4_a16",)),
)
OTHER_TYPES_TARGET = (1, 1.2, 2)


def _table(title: str, header: list[str], rows: Iterable[list[str]]) -> list[str]:
    body = list(rows)
    lines = [header, ["---"] * len(header), *body]
    text = ("| " + " | ".join(c.replace("|", "/") for c in r) + " |" for r in lines)
    return [f"## {title}", "", *text, ""] if body else []


def _list(title: str, items: list[str]) -> list[str]:
    return [f"## {title}", "", *(f"- {item}" for item in items), ""] if items else []


def _group(cells: Iterable[Cell], key: Callable[[Cell], str]) -> dict[str, list[Cell]]:
    groups = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: (key(cell), cell.tokens, cell.routing)):
        groups[key(cell)].append(cell)
    return groups


def _layer(cell: Cell) -> str:
    return f"{cell.shape} {cell.weights}"


def _by_band(cells: list[Cell]) -> list[list[Cell]]:
    return [
        [c for c in cells if low <= c.tokens <= high] for low, high in BANDS.values()
    ]


def _against(
    cells: list[Cell],
    ratio: Ratio,
    reduce: Callable[[list[float]], float],
    targets: tuple[float, ...] | None = None,
) -> Iterable[str]:
    """A band with a cell that has no speed-up does not meet its target."""
    for band, target in zip(_by_band(cells), targets or (0, 0, 0), strict=True):
        if not (ratios := list(filter(None, map(ratio, band)))):
            yield "-"
            continue
        value, absent = reduce(ratios), len(band) - len(ratios)
        text = f"{value:.2f}x" + (f" of {target:g}x" if target else "")
        text += f", {absent} of {len(band)} cells absent" if absent else ""
        yield f"**{text}**" if target and (value < target or absent) else text


def _targets(cells: list[Cell]) -> Iterable[list[str]]:
    for target in TARGETS:
        own = [c for c in cells if c.preset == "table" and c.weights in target.types]
        rivalled = [c for c in own if set(c.sides) - {"moec", *BASELINES}]
        rows: list[tuple[str, list[Cell], Ratio]] = [
            (target.baselines, own if target.baselines else [], _over_baselines),
            *((peers, rivalled, ratio) for peers, ratio in _WITH_RIVALS.items()),
        ]
        for peers, chosen, ratio in rows:
            if chosen:
                share = f"{len(chosen)} of {len(own)} cells, " if chosen != own else ""
                mean = _against(chosen, ratio, geometric_mean, target.mean)
                worst = _against(chosen, ratio, min, target.worst)
                yield [f"{target.title}, {share}over {peers}: geometric mean", *mean]
                yield ["the same: worst cell", *worst]
    others = (cell for cell in cells if cell.preset == "types")
    for name, own in _group(others, lambda cell: cell.weights).items():
        worst = _against(own, _over_best, min, OTHER_TYPES_TARGET)
        yield [f"{name}: worst cell", *worst]


def _peers(cells: list[Cell]) -> Iterable[list[str]]:
    table = (cell for cell in cells if cell.preset == "table")
    for weights, of_type in _group(table, lambda cell: cell.weights).items():
        for peer in dict.fromkeys(peer for cell in of_type for peer in cell.peers):
            own = [cell for cell in of_type if peer in cell.sides]
            errors = (cell.sides[peer].error for cell in own if peer in cell.peers)
            worst = max(filter(None, errors), default=None)
            mark = "**" if worst and worst > own[0].error_limit else ""
            counts = ", ".join(map(str, sorted({cell.tokens for cell in own})))
            shapes = ", ".join(sorted({cell.shape for cell in own}))
            routings = ", ".join(sorted({cell.routing for cell in own}))
            ratio = partial(Cell.speed_up_over, peers=[peer])
            yield [
                *(weights, peer, f"{counts}; {routings}; {shapes}"),
                *_against(own, ratio, geometric_mean),
                f"{sum(cell.best_peer == peer for cell in own)} of {len(own)}",
                f"{mark}{show(worst, '.1e')}{mark}",
            ]


def _lost(cells: list[Cell]) -> Iterable[list[str]]:
    lost = (cell for cell in cells if cell.speed_up and cell.speed_up < 1)
    for own in _group(lost, lambda c: f"{_layer(c)} {c.best_peer}").values():
        each = (f"{c.tokens} {c.routing}: {c.speed_up:.2f}x" for c in own)
        yield [_layer(own[0]), str(own[0].best_peer), ", ".join(dict.fromkeys(each))]


def _cliffs(cells: list[Cell]) -> list[str]:
    found = []
    swept = [cell for cell in cells if cell.preset == "sweep" and cell.time("moec")]
    for name, own in _group(swept, lambda c: f"{_layer(c)} {c.routing}").items():
        for before, after in pairwise(own):
            growth = (after.moec.us or 0) / (before.moec.us or 1)
            # A routing that happens to touch more or fewer experts moves the floor.
            work = (after.floor_us or 1) / (before.floor_us or 1)
            most = max(after.tokens / before.tokens, work) * CLIFF
            if not min(1, work) / CLIFF <= growth <= most:
                found.append(
                    f"{name}: {show(before.moec.us)} us at {before.tokens} tokens, "
                    f"{show(after.moec.us)} us at {after.tokens}"
                )
    return found or (["None between the token counts of the sweep."] if swept else [])


def _errors(cells: list[Cell]) -> Iterable[list[str]]:
    for name, own in _group(cells, lambda cell: cell.weights).items():
        ours = [cell.moec.error for cell in own if cell.moec.error]
        theirs = [
            (c.moec.error, c.sides[c.best_peer].error) for c in own if c.best_peer
        ]
        ratios = [error / peers for error, peers in theirs if error and peers]
        worst = max(ratios, default=None)
        mark = "**" if worst and worst > ERROR_OVER_PEER else ""
        if ours:
            yield [name, f"{max(ours):.1e}", f"{mark}{show(worst, '.2f')}{mark}"]


def _times(title: str, cells: list[Cell]) -> list[str]:
    def entry(cell: Cell) -> str:
        if cell.moec.failure:
            return "failed"
        ratios = f"{show(cell.speed_up, '.2f')}, {show(cell.over_floor)}"
        return f"{show(cell.moec.us, '.0f')} ({ratios})"

    counts = sorted({cell.tokens for cell in cells})
    rows = []
    for name, own in _group(cells, lambda c: f"{_layer(c)} {c.routing}").items():
        entries = {cell.tokens: entry(cell) for cell in own}
        size = own[-1].moec.workspace_bytes
        workspace = show(None if size is None else size / 2**20, ".0f")
        rows.append([name, *(entries.get(count, "-") for count in counts), workspace])
    header = ["us (speed-up, times the floor)", *map(str, counts), "Workspace, MiB"]
    return _table(title, header, rows)


def markdown(report: Report) -> str:
    cells = report.cells
    parts = ([p.name, p.amount, p.verdict, p.detail] for p in report.parts)
    lines = [
        *(report.machine, "", "```sh", *report.commands, "```", ""),
        *(f"- {note}" for note in report.notes),
        "",
        *_table(
            "Speed-up over the best peer, and its target (bold if missed)",
            ["Weights", *BANDS],
            _targets(cells),
        ),
        *_table(
            "Mean speed-up over each peer, and its error (bold above moec's bound)",
            ["Weights", "Peer", "Ran at", *BANDS, "Best peer in", "Worst error"],
            _peers(cells),
        ),
        *_table(
            "Cells lost", ["Layer", "To", "Tokens, routing and speed-up"], _lost(cells)
        ),
        *_list("Failures", report.failures()),
        *_list("Cliffs", _cliffs(cells)),
        *_table("Parts", ["Part", "Result", "Target", "Detail (us)"], parts),
        *_table("Errors", ["Type", "Worst", "Worst over the peer's"], _errors(cells)),
    ]
    for preset, own in _group(cells, lambda cell: cell.preset).items():
        if preset != "sweep":
            lines += _times(f"Every cell: {preset}", own)
    return "\n".join(lines)


def write_plot(report: Report, path: Path) -> None:
    table = [cell for cell in report.cells if cell.preset == "table"]
    path.write_text(draw(table or report.cells, report.machine))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "results",
        type=Path,
        nargs="+",
        help="a later file's cells replace earlier ones",
    )
    add("--plot", type=Path, help="write an SVG plot here")
    args = parser.parse_args()
    try:
        report = Report.merge([Report.read(path) for path in args.results])
        if args.plot:
            write_plot(report, args.plot)
    except (OSError, ValueError) as error:
        sys.exit(f"summarize.py: error: {error}")
    print(markdown(report), end="")


if __name__ == "__main__":
    main()
