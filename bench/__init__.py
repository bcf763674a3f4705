"""Benchmarks of this checkout. The links beside this file are the commands."""

import sys
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(_CHECKOUT / "python"), str(_CHECKOUT / "test/Support")]
