"""Runs moe-compile."""

import os
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from . import _install
from ._artifact import Artifact, load
from ._native import Error, encode_path


def compiler_path() -> Path:
    path = _install.prefix() / "bin/moe-compile"
    if not path.is_file():
        raise Error(f"{path} is missing; install moec with its compiler")
    return path


def _argument(path: str | os.PathLike[str]) -> str:
    """A bare `-x` is an option, `@x` a file of options, and `-` a standard stream."""
    name = os.fsdecode(encode_path(path))
    return f"./{name}" if name.startswith(("-", "@")) else name


def _run_compiler(arguments: list[str]) -> None:
    done = subprocess.run(
        [compiler_path(), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode < 0:
        cause = signal.strsignal(-done.returncode)
        raise Error(f"moe-compile ended by a signal: {cause}\n{done.stderr}".strip())
    if done.returncode:
        raise Error(done.stderr.strip() or f"moe-compile ended with {done.returncode}")
    if done.stderr:
        warnings.warn(done.stderr.strip(), stacklevel=3)


def compile(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    target: str | None = None,
    max_tokens: int = 2048,
    layer: int | None = None,
    routing: Literal["external"] | None = None,
    experts: range | None = None,
    activations: Literal["f32", "f16", "bf16"] = "f32",
    offload: bool = False,
    flags: Sequence[str] = (),
) -> Artifact:
    """Compiles a GGUF file, a Hugging Face folder or a `.mlir` file.

    The artifact is also written to `output`, if given. The keywords are
    moe-compile's options, and `flags` takes its others: `["--batch-invariant"]`.
    """
    if not isinstance(model, str | os.PathLike):
        raise Error(
            "moec.compile takes the path of a GGUF file, a Hugging Face folder or a "
            f".mlir file, but got {type(model).__name__}. It reads no torch module or "
            "exported program: give it the folder that save_pretrained writes, or "
            'load the model with experts_implementation="moec"'
        )
    if experts is not None and experts.step != 1:
        raise Error(f"experts must have a step of 1, but is {experts}")
    if isinstance(flags, str):
        raise Error(f"flags must be a list, such as [{flags!r}]")
    options = {
        "target": target,
        "max-tokens": max_tokens,
        "layer": layer,
        "routing": routing,
        "experts": None if experts is None else f"{experts.start}:{experts.stop}",
        "activations": activations,
    }
    given = [f"--{key}={value}" for key, value in options.items() if value is not None]
    given += ["--offload"] if offload else []
    with tempfile.TemporaryDirectory(prefix="moec-") as folder:
        path = _argument(Path(folder, "model.moe") if output is None else output)
        _run_compiler([*given, *flags, "-o", path, "--", _argument(model)])
        return load(path)
