"""Writes a GGUF file of MoE blocks with random weights."""

import argparse
from dataclasses import replace
from pathlib import Path

from .formats import FORMATS
from .gguf_writer import write_gguf
from .models import REAL_SHAPES, MoeModel


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python3 -m moec_testing", description=__doc__
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--like", choices=REAL_SHAPES, help="start from a real shape")
    parser.add_argument("--architecture")
    parser.add_argument("--weights", choices=FORMATS)
    parser.add_argument(
        "--sparse", action="store_true", help="write only the header, and a hole"
    )
    for size in (
        "hidden",
        "experts",
        "used",
        "width",
        "layers",
        "dense-layers",
        "seed",
    ):
        parser.add_argument(f"--{size}", type=int)
    given = {k: v for k, v in vars(parser.parse_args()).items() if v is not None}

    output = given.pop("output")
    sparse = given.pop("sparse")
    model = REAL_SHAPES[given.pop("like")] if "like" in given else MoeModel()
    try:
        model = replace(model, **given)
        write_gguf(output, model.metadata(), model.tensors(), sparse)
    except (ValueError, OSError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
