#!/usr/bin/env python3
"""Spreads one layer's experts over processes, each of which has its own tokens.

    torchrun --standalone --nproc-per-node 2 expert_parallel.py model.gguf --layer 0

Each process compiles and loads only its slice of the experts. A slice runs the
whole router and gives zero for the others' experts, so the slices' outputs add
up to the layer's: gather the tokens, run the slice, and scatter the sums.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist

import moec


def count_experts(model: Path, layer: int) -> int:
    weights = moec.compile(model, layer=layer, target="cpu", max_tokens=1).weights()
    return next(each.shape[0] for each in weights if "ffn_down_exps" in each.name)


def load_slice(
    model: Path, layer: int, tokens: int, device: torch.device
) -> moec.Layer:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    experts = count_experts(model, layer)
    if ranks > experts:
        raise moec.Error(f"{ranks} processes cannot share {experts} experts")
    artifact = moec.compile(
        model,
        layer=layer,
        experts=range(experts * rank // ranks, experts * (rank + 1) // ranks),
        max_tokens=tokens * ranks,
        target="cpu" if device.type == "cpu" else None,
    )
    return artifact.bind(model, device=device, threads=torch.get_num_threads())


def forward(layer: moec.Layer, x: torch.Tensor) -> torch.Tensor:
    """Every process gives as many tokens, and gets the output for its own."""
    tokens = [torch.empty_like(x) for _ in range(dist.get_world_size())]
    dist.all_gather(tokens, x)
    partial = layer(torch.cat(tokens))
    y = torch.empty_like(x)
    dist.reduce_scatter(y, list(partial.split(len(x))))
    return y


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a GGUF file or a Hugging Face folder")
    parser.add_argument("--layer", type=int, required=True)
    parser.add_argument("--tokens", type=int, default=16, help="of each process")
    parser.add_argument("--gpu", action="store_true", help="one for each process")
    parser.add_argument("--save", type=Path, help="a folder for each x and y")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")

    device = torch.device("cpu")
    if options.gpu:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if options.gpu else "gloo")
    try:
        rank = dist.get_rank()
        layer = load_slice(options.model, options.layer, options.tokens, device)
        torch.manual_seed(rank)
        x = torch.randn(options.tokens, layer.inputs[0].shape[1], device=device)
        y = forward(layer, x)
        print(f"rank {rank}: y is {list(y.shape)}, with norm {y.norm():.4g}")
        if options.save:
            torch.save({"x": x.cpu(), "y": y.cpu()}, options.save / f"rank{rank}.pt")
    except moec.Error as error:
        parser.exit(1, f"error: {error}\n")
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
