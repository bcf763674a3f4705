"""What is in Inputs/. See README.md."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from moec_testing.execution import take

INPUTS = Path(__file__).resolve().parent / "Inputs"
MAX_TOKENS = 19
TOKEN_COUNTS = (1, 2, MAX_TOKENS)


@dataclass(frozen=True)
class Stored:
    """An artifact or IR, the model with its weights, and the target to run."""

    file: str
    weights: str
    target: str = "cpu"

    @property
    def arguments(self):
        return [INPUTS / self.file, f"--weights={INPUTS / self.weights}"]

    @property
    def stem(self):
        return INPUTS / "answers" / f"{self.file}.{self.target}"

    def arrays(self):
        """The inputs, and the release's outputs."""
        with np.load(f"{self.stem}.npz") as arrays:
            return [
                {k.removeprefix(side): arrays[k] for k in arrays if k.startswith(side)}
                for side in ("in.", "out.")
            ]

    def batches(self):
        inputs, outputs = self.arrays()
        return [(take(inputs, slice(n)), take(outputs, slice(n))) for n in TOKEN_COUNTS]

    def plan(self):
        return json.loads(Path(f"{self.stem}.json").read_text())


CPU_ARTIFACTS = {
    "baseline": Stored("cpu.moe", "deepseek.gguf"),
    "avx2": Stored("avx2.moe", "deepseek.gguf", "cpu-avx2"),
    "routed": Stored("routed.moe", "gpt-oss.gguf"),
    "checkpoint": Stored("checkpoint.moe", "checkpoint"),
}
GPU_ARTIFACTS = {
    target: Stored("gpu.moe", "deepseek.gguf", target)
    for target in ("sm_80", "gfx1100", "sm_90a")
}
GRAPHS = {
    "primitives": Stored("primitives.mlir", "graphs.gguf"),
    "fused": Stored("fused.mlir", "graphs.gguf"),
    "imported": Stored("imported.mlir", "deepseek.gguf"),
    "imported-fused": Stored("imported-fused.mlir", "deepseek.gguf"),
}
SCHEDULE = {"matvec-tokens": 5, "matvec-warps": 1, "tile-height": 16}
