"""The base of tests that compile for a target and compare with moe-ref."""

import hashlib
import json
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import executor, settings
from .models import MoeModel
from .testcase import Array, Arrays, ToolTest

QUANTIZED_TOLERANCE = 3e-2
FLOAT_TOLERANCE = 1e-2

FEW_KERNELS = ("--matvec-tokens=2", "--tile-height=32")
"""On a GPU: a matvec up to two tokens, and one GEMM that is quick to compile."""


@dataclass(frozen=True)
class Compiled:
    """An artifact, and what it was made from."""

    test: ToolTest
    path: Path
    source: Path
    weights: Path | None
    routing: Sequence[str]
    run_flags: Sequence[str] = ()

    def inspect(self, *flags: object) -> Any:
        return json.loads(self.test.tool("moe-inspect", self.path, "--json", *flags))

    def run(self, inputs: Arrays, layer: int | None = None) -> dict[str, Array]:
        """Every output. The workspace is poisoned, and stray writes are caught."""
        if settings.compile_only():
            self.test.skipTest("compiled, and not run")
        if settings.uses_executor():
            executor.advance_seed(self.test)
        # A check of bounds sees more when each buffer has exactly its own size.
        checks_bounds = settings.run_wrapper() or (
            settings.uses_executor() and not settings.is_vulkan()
        )
        guards = ["--guard-bytes=0"] if checks_bounds else []
        arguments = [self.path, "--poison", *guards, *self._flags(layer)]
        arguments += self.run_flags
        return self.test.evaluate("moe-run", arguments, inputs, self._outputs())

    def reference(self, inputs: Arrays, layer: int | None = None) -> dict[str, Array]:
        """What moe-ref gives. Each target asks the same, so answers are kept."""
        paths = self.source, self.weights  # They are mostly the same.
        files = [_contents(path) for path in dict.fromkeys(paths) if path]
        question = (self.test.id(), files, self.routing, layer, inputs)
        digest = hashlib.sha256(pickle.dumps(question)).hexdigest()
        kept = settings.scratch() / f"{digest}.npz"
        if not kept.exists():
            arguments = [self.source, *self.routing, *self._flags(layer)]
            answer = self.test.evaluate("moe-ref", arguments, inputs, self._outputs())
            path = self.test.new_path(".npz")
            np.savez(path, allow_pickle=False, **answer)
            path.replace(kept)
        with np.load(kept) as arrays:
            return dict(arrays)

    def check(
        self,
        inputs: Arrays,
        tokens: Iterable[int] = (),
        tolerance: float = QUANTIZED_TOLERANCE,
        layer: int | None = None,
    ) -> dict[str, Array]:
        """Compares a run with the reference, and returns it. Also compares a
        run of the first T tokens, for each T in `tokens`."""
        outputs = self.run(inputs, layer)
        expected = self.reference(inputs, layer)
        self._compare(outputs, expected, tolerance)
        for count in tokens:
            actual = self.run(take(inputs, slice(count)), layer)
            self._compare(actual, take(expected, slice(count)), tolerance)
        return outputs

    def check_repeated(self, inputs: Arrays, *token_counts: int) -> None:
        """Checks long batches that repeat `inputs`, with one short reference run."""
        runs = [np.arange(count) % len(inputs["x"]) for count in token_counts]
        results = [self.run(take(inputs, rows)) for rows in runs]
        expected = self.reference(inputs)
        for rows, actual in zip(runs, results, strict=True):
            for start in range(0, len(rows), 1024):
                part = slice(start, start + 1024)
                wanted = take(expected, rows[part])
                self._compare(take(actual, part), wanted, QUANTIZED_TOLERANCE)

    def _compare(self, actual: Arrays, expected: Arrays, tolerance: float) -> None:
        # Wrong ids explain a wrong y, so they are reported first.
        for name in sorted(expected, key=lambda name: expected[name].dtype.kind != "i"):
            if expected[name].dtype.kind == "i":
                np.testing.assert_array_equal(actual[name], expected[name], name)
            else:
                self.test.assert_close(actual[name], expected[name], tolerance)

    def _outputs(self) -> list[str]:
        return [port["name"] for port in self.inspect()["outputs"]]

    def _flags(self, layer: int | None) -> list[str]:
        flags = [f"--weights={self.weights}"] if self.weights else []
        return flags + ([] if layer is None else [f"--layer={layer}"])


def _contents(path: Path) -> object:
    if path.is_dir():
        return {part.name: _contents(part) for part in sorted(path.iterdir())}
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def take(arrays: Arrays, rows: slice | Array) -> dict[str, Array]:
    return {name: array[rows] for name, array in arrays.items()}


class ExecutionTest(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        if settings.uses_executor():
            executor.attach(self)
        elif settings.target() != "cpu" and not settings.compile_only():
            self.require_gpu()

    def require_gpu(self) -> None:
        if reason := settings.why_no_gpu():
            self.skipTest(reason)

    def skip_on_cpu(self, reason: str) -> None:
        if settings.target() == "cpu" or settings.uses_executor():
            self.skipTest(reason)

    def need_room_for(self, experts: int) -> None:
        if settings.is_vulkan() and experts > 1024:
            self.skipTest("Vulkan's shared memory is too small to sort so many experts")

    def compile(
        self,
        source: MoeModel | Path | str,
        max_tokens: int,
        *flags: str,
        external: bool = False,
        weights: Path | None = None,
    ) -> Compiled:
        """`source` is a model to write, a file, or the text of a graph."""
        if isinstance(source, MoeModel):
            source = source.write(self.new_path(".gguf"))
        elif isinstance(source, str):
            source = self.save_ir(source)
        if source.suffix != ".mlir":
            weights = source
        path = self.new_path(".moe")
        routing = ["--routing=external"] if external else []
        options = [f"--target={settings.target()}", f"--max-tokens={max_tokens}"]
        self.tool("moe-compile", source, *options, *routing, *flags, "-o", path)
        return Compiled(self, path, source, weights, routing)

    def routed_inputs(self, model: MoeModel, ids: Any) -> dict[str, Array]:
        """Random inputs for external routing, with the given ids."""
        ids = np.asarray(ids, np.int32)
        return {
            "x": self.normal(len(ids), model.hidden),
            "ids": ids,
            "route_weights": self.rng.uniform(0.2, 1, ids.shape).astype(np.float32),
        }

    def random_ids(self, model: MoeModel, tokens: int) -> Array:
        return self.rng.integers(0, model.experts, (tokens, model.used))
