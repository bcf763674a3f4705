"""Finds the tools and libmoert."""

import os
import signal
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def prefix() -> Path:
    """The folder that holds bin/ and lib/: the wheel's, or a checkout's build."""
    if (_PACKAGE / "native").is_dir():
        return _PACKAGE / "native"
    if tools := os.environ.get("MOE_TOOLS"):
        return Path(tools).resolve().parent
    return _PACKAGE.parents[1] / "build"


def run_tool() -> None:
    """The wheel's commands: becomes the tool whose name this process has."""
    tool = prefix() / "bin" / Path(sys.argv[0]).name
    # Python ignores these, and a program that it becomes would go on doing so.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        if tool.samefile(sys.argv[0]):
            sys.exit(
                f"{tool.name}: error: MOE_TOOLS names a wheel's commands; unset it"
            )
        os.execv(tool, [str(tool), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{tool.name}: error: cannot run {tool}: {error.strerror}")
