#!/usr/bin/env python3
"""Times a whole bf16 model in transformers, with moec's experts and grouped_mm.

The model has the width of Qwen3-30B-A3B and random weights. Both sides get the
same tokens and take turns, and each time is the median of its samples.
"""

import argparse
import copy
import inspect
import itertools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))

import moec.transformers
from bench.kernels.timing import sample_seconds

PEER = "grouped_mm"
CONTEXT = 512
SAMPLES = 7
DECODING_STEPS = 8
EXPERTS_TOLERANCE = 1e-2
LOGITS_TOLERANCE = 5e-2
"""Of the median row: both sides round to bf16, which changes some tokens' experts."""

Step = Callable[[], torch.Tensor]


def build(layers: int, is_tiny: bool) -> dict[str, Any]:
    shrink = 16 if is_tiny else 1
    config = transformers.Qwen3MoeConfig(
        hidden_size=2048 // shrink,
        moe_intermediate_size=768 // shrink,
        num_experts=128 // (8 if is_tiny else 1),
        num_experts_per_tok=8,
        norm_topk_prob=True,
        num_attention_heads=32,
        num_key_value_heads=4,
        head_dim=128 // shrink,
        vocab_size=151936 // shrink,
        num_hidden_layers=layers,
    )
    peer = transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.bfloat16, experts_implementation=PEER
    ).eval()
    ours = copy.deepcopy(peer)
    ours.set_experts_implementation("moec")
    # This also turns a fall-back to transformers into an error.
    moec.transformers.discard_originals(ours)
    return {"moec": ours, PEER: peer}


def check_experts(models: dict[str, Any], tokens: int) -> None:
    """Compares the first layer's experts with transformers' loop in f32."""
    blocks = {name: model.model.layers[0].mlp for name, model in models.items()}
    x = torch.randn(tokens, models[PEER].config.hidden_size, dtype=torch.bfloat16)
    _, weights, ids = blocks[PEER].gate(x)
    exact = copy.deepcopy(blocks[PEER].experts).float()
    exact.config._experts_implementation = "eager"
    expected = exact(x.float(), ids, weights.float())
    errors = {
        name: float(
            (block.experts(x, ids, weights) - expected).norm() / expected.norm()
        )
        for name, block in blocks.items()
    }
    shown = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
    print(f"The experts' error at {tokens} tokens: {shown}")
    if not errors["moec"] < EXPERTS_TOLERANCE:
        sys.exit("error: moec's experts are wrong")


def cached(model: Any, cache: Any) -> dict[str, Any]:
    """The keyword has changed within transformers 5."""
    is_new = "cache" in inspect.signature(model.forward).parameters
    return {"cache" if is_new else "past_key_values": cache}


def prefill(model: Any, tokens: torch.Tensor) -> Step:
    return lambda: model(tokens, logits_to_keep=32).logits


def decode(model: Any, tokens: torch.Tensor) -> Step:
    """Each step adds a token to the cache."""
    cache = cached(model, transformers.DynamicCache(config=model.config))
    model(tokens[:, :-1], logits_to_keep=1, **cache)
    columns = itertools.cycle(tokens.split(1, dim=1))
    return lambda: model(next(columns), **cache).logits


def decode_in_graph(model: Any, tokens: torch.Tensor) -> Step:
    """The same without the host's share: a step replays one CUDA graph."""
    cache = cached(model, transformers.StaticCache(model.config, CONTEXT + 128))
    model(tokens[:, :-1], logits_to_keep=1, **cache)
    columns = itertools.cycle(tokens.split(1, dim=1))
    last = tokens[:, -1:].clone()
    position = torch.full_like(last, CONTEXT - 1)
    mask = torch.arange(CONTEXT + 128, device=last.device) < CONTEXT
    mask = mask.expand(len(last), 1, 1, -1)

    def step() -> torch.Tensor:
        return model(last, attention_mask=mask, position_ids=position, **cache).logits

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = step()

    def replay(_owner_of_inputs: object = step) -> torch.Tensor:
        last.copy_(next(columns))
        graph.replay()
        return logits

    return replay


def compare(label: str, steps: dict[str, Step], repeats: int) -> bool:
    """Prints a row of the table, and says whether the results agree."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    logits: dict[str, list[torch.Tensor]] = {name: [] for name in steps}
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(SAMPLES):
        for name, step in steps.items():
            logits[name].append(step().float())
            wait()
            samples[name].append(sample_seconds(step, wait, repeats))
    ours, peer = (torch.cat(logits[name]) for name in ("moec", PEER))
    error = float(((ours - peer).norm(dim=-1) / peer.norm(dim=-1)).median())
    ours, peer = (1e3 * statistics.median(samples[name]) for name in ("moec", PEER))
    print(f"| {label} | {peer:.2f} | {ours:.2f} | {peer / ours:.2f}x | {error:.1e} |")
    return error < LOGITS_TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8, help="default: 8, in 24 GB")
    parser.add_argument("--tiny", action="store_true", help="try it out, on any device")
    options = parser.parse_args()
    on_gpu = torch.cuda.is_available()
    if options.layers < 1:
        parser.error("--layers must be at least 1")
    if not on_gpu and not options.tiny:
        parser.error("torch finds no GPU; --tiny runs without one")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    # cuDNN plans its attention for each new length, at the cost of whoever is first.
    torch.backends.cuda.enable_cudnn_sdp(False)
    device = torch.device("cuda" if on_gpu else "cpu")
    name = torch.cuda.get_device_name() if on_gpu else "CPU"
    print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}")

    with device:
        models = build(options.layers, options.tiny)
        for tokens in (1, 16, 512):
            check_experts(models, tokens)
    cases = [(f"Decoding, batch {n}", decode, n, CONTEXT) for n in (1, 16)]
    cases += [(f"Prefill, {n} tokens", prefill, 1, n) for n in (512, 2048, 8192)]
    if on_gpu:
        label = "Decoding in a CUDA graph, batch"
        cases += [(f"{label} {n}", decode_in_graph, n, CONTEXT) for n in (1, 16)]
    if options.tiny:
        cases = [case for case in cases if case[2] * case[3] <= CONTEXT]

    print(f"\n| Step | {PEER}, ms | moec, ms | Speed-up | Logits differ by |")
    print("|---|---|---|---|---|")
    agree = True
    for label, make, batch, length in cases:
        vocabulary = models[PEER].config.vocab_size
        prompts = torch.randint(vocabulary, (batch, length), device=device)
        steps = {name: make(model, prompts) for name, model in models.items()}
        agree &= compare(label, steps, 2 if make is prefill else DECODING_STEPS)
    if not agree:
        sys.exit(f"error: the logits differ by more than {LOGITS_TOLERANCE}")


if __name__ == "__main__":
    main()
