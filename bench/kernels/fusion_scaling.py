#!/usr/bin/env python3
"""Times fusing and planning on graphs of two sizes, one ten times the other."""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "test/Support"))

from moec_testing import settings
from moec_testing.graph import Graph, T, Value

GROWTH = 10
LIMIT = 12
HIDDEN, EXPERTS, USED = 32, 16, 8
STAGES = {
    "fuse": ["--moe-fuse=remarks=false"],
    "lower": ["--moe-to-plan"],
    "plan": ["--plan-workspace", "--plan-verify"],
}


def expert_block(g: Graph, x: Value) -> Value:
    def product(rows: Value) -> Value:
        matrices = g.weight("matrix", (EXPERTS, HIDDEN, HIDDEN), "f16")
        return g.call("mul_mat_id", (matrices, rows, ids), (T, USED, HIDDEN))

    scores = g.unary("soft_max", g.mul_mat(g.weight("router", (EXPERTS, HIDDEN)), x))
    ids = g.top_k(scores, USED)
    weights = g.get_rows(g.reshape(scores, T, EXPERTS, 1), ids)
    rows = g.reshape(x, T, 1, HIDDEN)
    slots = product(g.glu("swiglu", product(rows), product(rows)))
    return g.binary("add", g.sum_slots(g.binary("mul", slots, weights)), x)


def many_blocks(g: Graph, size: int) -> Value:
    x = g.input("x", (T, HIDDEN))
    for _ in range(size // 30):
        x = expert_block(g, x)
    return x


def one_long_sum(g: Graph, size: int) -> Value:
    """Deep enough to overflow the stack of a recursive matcher."""
    x = total = g.input("x", (T, HIDDEN))
    for _ in range(size):
        total = g.binary("add", total, x)
    return total


def run_seconds(source: Path, passes: list[str], output: Path) -> float:
    """Processor time, which other work on the machine disturbs least."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [settings.tool("moe-opt"), source, "--mlir-disable-threading"]
    subprocess.run([*map(str, command), *passes, "-o", output], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_stages(
    build: Callable[[Graph, int], Value], size: int, repeats: int, folder: Path
) -> dict[str, float]:
    """Each stage reads the last one's IR. Starting moe-opt is not counted."""
    graph = Graph()
    graph.outputs["y"] = build(graph, size)
    source, empty = folder / "graph.mlir", folder / "empty.mlir"
    source.write_text(graph.text())
    empty.touch()
    start = min(run_seconds(empty, [], folder / "out.mlir") for _ in range(repeats))
    seconds = {}
    for stage, passes in STAGES.items():
        output = folder / f"{stage}.mlir"
        best = min(run_seconds(source, passes, output) for _ in range(repeats))
        seconds[stage], source = best - start, output
    return seconds | {"total": sum(seconds.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=3000, help="in the smaller graph")
    parser.add_argument("--repeats", type=int, default=3, help="the best one counts")
    arguments = parser.parse_args()

    print(f"{'graph':14}{'stage':7}{'small s':>9}{'large s':>9}{'ratio':>7}")
    worst = 0.0
    for build in (many_blocks, one_long_sum):
        with tempfile.TemporaryDirectory() as folder:
            small, large = (
                time_stages(build, size, arguments.repeats, Path(folder))
                for size in (arguments.ops, GROWTH * arguments.ops)
            )
        for stage in small:
            times = f"{small[stage]:9.3f}{large[stage]:9.3f}"
            print(
                f"{build.__name__:14}{stage:7}{times}{large[stage] / small[stage]:7.1f}"
            )
        worst = max(worst, large["total"] / small["total"])
    if worst > LIMIT:
        sys.exit(f"error: {GROWTH} times the ops took {worst:.1f} times as long")


if __name__ == "__main__":
    main()
