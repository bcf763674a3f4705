"""Which target this machine's GPU takes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from . import settings
from .graph import Graph, T


def _tool(name: str, *arguments: str | Path) -> str:
    done = subprocess.run(
        [settings.tool(name), *arguments], stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        sys.exit(f"error: {name} cannot tell which target this machine's GPU takes")
    return done.stdout


def find_gpu_target() -> str:
    """What moe-compile chooses by itself. Exits if that is no GPU."""
    graph = Graph()
    graph.outputs["y"] = graph.unary("abs", graph.input("x", (T, 1)))
    with tempfile.TemporaryDirectory() as folder:
        source, artifact = Path(folder, "a.mlir"), Path(folder, "a.moe")
        source.write_text(graph.text())
        _tool("moe-compile", source, "-o", artifact)
        target: str = json.loads(_tool("moe-inspect", artifact, "--json"))["target"]
    if target.startswith("cpu"):
        sys.exit("error: moe-compile finds no GPU that it has a target for")
    return target
