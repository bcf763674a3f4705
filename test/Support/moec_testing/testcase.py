"""The base of tests that run the tools."""

import itertools
import os
import subprocess
import tempfile
import unittest
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import settings

Array = NDArray[Any]
Arrays = Mapping[str, Array]

_TIME_LIMIT_SECONDS = 900


def each(cases: Mapping[str, Any] | Iterable[Any]) -> Callable[[Any], Any]:
    """Makes a test of a method for each case, which becomes its argument."""
    named = cases if isinstance(cases, Mapping) else {str(c): c for c in cases}

    class Expander:
        def __init__(self, method: Callable[[Any, Any], None]) -> None:
            self.method = method

        def __set_name__(self, owner: type, name: str) -> None:
            delattr(owner, name)
            for label, case in named.items():
                setattr(owner, f"{name}[{label}]", self.bind(case))

        def bind(self, case: Any) -> Callable[[Any], None]:
            return lambda test: self.method(test, case)

    return Expander


class ToolTest(unittest.TestCase):
    """Each test has an empty folder and a seeded generator."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="moec-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.rng = np.random.default_rng(0)
        self.environment: dict[str, str] = {}
        self._file_numbers = itertools.count()

    def new_path(self, suffix: str) -> Path:
        return self.folder / f"{next(self._file_numbers)}{suffix}"

    def save(self, array: ArrayLike) -> Path:
        path = self.new_path(".npy")
        np.save(path, array)
        return path

    def save_ir(self, text: str) -> Path:
        path = self.new_path(".mlir")
        path.write_text(text)
        return path

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def tool(self, name: str, *arguments: object) -> str:
        """Runs a tool that must succeed, and returns its standard output."""
        wrapper = settings.run_wrapper() if name == "moe-run" else []
        done = self._launch([*wrapper, settings.tool(name), *arguments])
        if done.returncode != 0:
            self.fail(self._describe(done))
        return done.stdout

    def diagnostics(self, name: str, *arguments: object) -> str:
        """Runs a tool that must succeed, and returns its standard error."""
        done = self._launch([settings.tool(name), *arguments])
        self.assertEqual(done.returncode, 0, self._describe(done))
        return done.stderr

    def assert_refuses(
        self,
        message: str,
        name: str,
        *arguments: object,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """The tool exits 1, prints a match of `message`, and changes no file."""
        before = self._list_files()
        done = self._launch([settings.tool(name), *arguments], environment)
        self.assertEqual(done.returncode, 1, self._describe(done))
        self.assertRegex(done.stderr, message)
        self.assertEqual(self._list_files(), before)

    def assert_close(self, actual: Array, expected: Array, tolerance: float) -> None:
        """Bounds the relative L2 error. Each row is bounded too, more loosely,
        so that one wrong row cannot hide in a long batch."""
        self.assertEqual(actual.shape, expected.shape)
        self.assertTrue(np.isfinite(expected).all(), "the expected value is not finite")
        expected = expected.astype(np.float64)
        errors = np.linalg.norm(actual - expected, axis=-1).ravel()
        sizes = np.linalg.norm(expected, axis=-1).ravel()
        wrong = np.flatnonzero(~(errors <= 3 * tolerance * sizes))
        if wrong.size:
            self.fail(
                f"{wrong.size} of {sizes.size} rows are wrong: rows {wrong[:8]} have "
                f"errors {errors[wrong[:8]]} and norms {sizes[wrong[:8]]}"
            )
        self.assertLessEqual(np.linalg.norm(errors), tolerance * np.linalg.norm(sizes))

    def assert_same_bits(self, actual: Array, expected: Array) -> None:
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        np.testing.assert_array_equal(actual.view(np.int32), expected.view(np.int32))

    def evaluate(
        self,
        name: str,
        arguments: Iterable[object],
        inputs: Arrays,
        outputs: Iterable[str],
    ) -> dict[str, Array]:
        """Runs moe-run or moe-ref on arrays."""
        given = {port: self.save(array) for port, array in inputs.items()}
        wanted = {port: self.new_path(".npy") for port in outputs}
        flags = [f"--input={port}={path}" for port, path in given.items()]
        flags += [f"--output={port}={path}" for port, path in wanted.items()]
        self.tool(name, *arguments, *flags)
        return {port: np.load(path) for port, path in wanted.items()}

    def _launch(
        self, command: list[object], environment: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [str(part) for part in command],
            cwd=self.folder,
            env={**os.environ, **self.environment, **(environment or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIME_LIMIT_SECONDS,
        )

    @staticmethod
    def _describe(done: subprocess.CompletedProcess[str]) -> str:
        output = (done.stdout + done.stderr)[:3000]
        return f"{' '.join(done.args)} exited with {done.returncode}:\n{output}"

    def _list_files(self) -> dict[Path, tuple[int, int]]:
        return {
            path: (path.lstat().st_size, path.lstat().st_mtime_ns)
            for path in self.folder.rglob("*")
        }
