#!/usr/bin/env python3
"""Runs the execution tests. They need the tools, Python and numpy."""

import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    sys.path.insert(0, str(folder.parent / "Support"))
    from moec_testing.runner import main

    main(folder)
