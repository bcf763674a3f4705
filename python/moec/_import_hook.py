"""Plugs into another package without paying for its import."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Finder:
    """Lets the usual finders do the work, and extends what their loader does."""

    def __init__(self, trigger: str, follower: str) -> None:
        self._trigger = trigger
        self._follower = follower
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._trigger or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_both(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == self._trigger:
                    importlib.import_module(self._follower)

            spec.loader.exec_module = execute_both  # type: ignore[method-assign]
        return spec


def import_after(trigger: str, follower: str) -> None:
    """Imports `follower` as soon as the module `trigger` has been imported."""
    if trigger in sys.modules:
        importlib.import_module(follower)
    else:
        sys.meta_path.insert(0, _Finder(trigger, follower))
