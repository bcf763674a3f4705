"""Keeps compiled IR on disk, for all of a user's processes."""

import functools
import hashlib
import os
import platform
import re
import tempfile
import warnings
from pathlib import Path

from ._artifact import Artifact, load
from ._compiler import compile, compiler_path


def _folder() -> Path:
    if folder := os.environ.get("MOE_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moec"


@functools.cache
def _compiler_digest() -> str:
    with compiler_path().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _processor() -> str:
    """What the target `cpu` stands for. Machines may share a home folder."""
    text = Path("/proc/cpuinfo").read_text()
    features = re.search(r"^(flags|Features)\s*:.*", text, re.MULTILINE)
    return platform.machine() + (features[0] if features else "")


def _writable_folder() -> Path | None:
    try:
        folder = _folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError) as error:
        warnings.warn(f"moec keeps no cache: {error}; set MOE_CACHE", stacklevel=1)
        return None
    return folder


@functools.cache
def compile_cached(ir: str, target: str, max_tokens: int, *flags: str) -> Artifact:
    """Needs no lock: moe-compile renames a whole file into place, so processes
    that race only repeat each other's work."""
    machine = _processor() if target == "cpu" else ""
    key = repr((_compiler_digest(), machine, ir, target, max_tokens, flags))
    name = f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.moe"
    try:
        return load(_folder() / name)
    except RuntimeError:
        pass  # It is missing or damaged, or the user has no home folder.
    folder = _writable_folder()
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as source:
        source.write(ir)
        source.flush()
        output = folder / name if folder else None
        return compile(
            source.name, output, target=target, max_tokens=max_tokens, flags=flags
        )
