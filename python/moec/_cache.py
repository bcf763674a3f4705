"""Keeps compiled IR on disk, for all of a user's processes.

An entry is code, so only what this user or root alone could write is loaded.
"""

import contextlib
import functools
import hashlib
import os
import platform
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import _native
from ._artifact import Artifact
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


def _require_trusted(descriptor: int, path: Path) -> None:
    status = os.fstat(descriptor)
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & 0o022:
        raise PermissionError(f"another user can write to {path}")


@contextlib.contextmanager
def _open_folder() -> Iterator[Path]:
    """Gives a path that stays this folder, whoever renames its parents."""
    folder = _folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_trusted(descriptor, folder)
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _entry_name(key: str, content: bytes) -> str:
    """The second half ties the content to the key: a renamed entry is no entry."""
    digest = hashlib.sha256(key.encode() + content).hexdigest()
    return f"{key}-{digest[:32]}.moe"


def _read(key: str) -> bytes | None:
    # RuntimeError: the user has no home folder.
    with contextlib.suppress(OSError, RuntimeError), _open_folder() as folder:
        for entry in folder.glob(f"{key}-*.moe"):
            with contextlib.suppress(OSError), entry.open("rb") as file:
                _require_trusted(file.fileno(), entry)
                content = file.read()
                if entry.name == _entry_name(key, content):
                    return content
    return None


def _write(key: str, content: bytes) -> None:
    """Needs no lock: processes that race only repeat each other's work."""
    try:
        with _open_folder() as folder, tempfile.TemporaryDirectory(dir=folder) as draft:
            entry = Path(draft, _entry_name(key, content))
            entry.touch(mode=0o644)
            entry.write_bytes(content)
            entry.replace(folder / entry.name)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = "set MOE_CACHE to a folder that only you can write to"
        warnings.warn(f"moec keeps no cache: {cause}; {advice}", stacklevel=1)


def _compile(ir: str, target: str, max_tokens: int, flags: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="moec-") as folder:
        source, output = Path(folder, "layer.mlir"), Path(folder, "layer.moe")
        source.write_text(ir, encoding="utf-8")
        compile(source, output, target=target, max_tokens=max_tokens, flags=flags)
        return output.read_bytes()


@functools.cache
def compile_cached(ir: str, target: str, max_tokens: int, *flags: str) -> Artifact:
    machine = _processor() if target == "cpu" else ""
    request = repr((_compiler_digest(), machine, ir, target, max_tokens, flags))
    key = hashlib.sha256(request.encode()).hexdigest()[:32]
    content = _read(key)
    if content is None:
        content = _compile(ir, target, max_tokens, flags)
        _write(key, content)
    return Artifact(_native.create("artifact", "open_memory", content, len(content)))
