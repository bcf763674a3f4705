"""Compiles a model for this machine, and prints one layer's error and speed."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from moec_testing import settings
from moec_testing.models import MoeModel

CHECKED_TOKENS = 8
ERROR_LIMIT = 3e-2
SMALL_MODEL = MoeModel(hidden=512, experts=32, used=4, width=256, weights="q4_k")


def tool(name: str, *arguments: object) -> str:
    """A tool that fails has said why."""
    command = [str(part) for part in (settings.tool(name), *arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(1)
    return done.stdout


def measure_error(
    model: Path, artifact: Path, facts: dict[str, Any], folder: Path
) -> float:
    rng = np.random.default_rng(0)
    flags = ["--weights", model, "--layer", facts["layer"]]
    for port in facts["inputs"]:
        shape = [CHECKED_TOKENS if extent < 0 else extent for extent in port["shape"]]
        path = folder / f"input{len(flags)}.npy"
        if port["type"] == "i32":
            np.save(path, rng.integers(0, 2, shape, np.int32))
        else:
            np.save(path, rng.standard_normal(shape, np.float32))
        flags += ["--input", f"{port['name']}={path}"]
    tool("moe-run", artifact, *flags, "--output", folder / "actual.npy")
    tool("moe-ref", model, *flags, "--output", folder / "expected.npy")
    actual, expected = np.load(folder / "actual.npy"), np.load(folder / "expected.npy")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", help="default: a random one")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"Compiling {model or 'a small Q4_K model with random weights'}")
        model = model or SMALL_MODEL.write(folder / "small.gguf")
        artifact = folder / "model.moe"
        tool("moe-compile", model, "--max-tokens", 512, "-o", artifact)
        facts = json.loads(tool("moe-inspect", artifact, "--json"))
        print(
            f"{facts['architecture']} for {facts['target']}, "
            f"MoE layers: {len(facts['layers'])}, "
            f"workspace at 512 tokens: {facts['workspace_bytes'] / 2**20:.1f} MiB"
        )
        error = measure_error(model, artifact, facts, folder)
        print(f"relative error against float64: {error:.1e}", flush=True)
        if not error < ERROR_LIMIT:
            sys.exit(f"error: that is above the limit of {ERROR_LIMIT}")
        flags = ["--weights", model, "--tokens", "1,16,512"]
        print(tool("moe-bench", artifact, *flags), end="")


if __name__ == "__main__":
    main()
