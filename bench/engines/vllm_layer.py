#!/usr/bin/env python3
"""Times vLLM's MoE layer on a GPU, with its default method and with moec's.

Both sides have the same random weights and router logits, run in CUDA graphs, and take
turns. A third layer shows what the plug-in's trial decides.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from vllm import config as configs
from vllm import distributed
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers import quantization
from vllm.model_executor.layers.fused_moe import FusedMoEFactory
from vllm.v1.worker.workspace import init_workspace_manager

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import moec_vllm
from bench.kernels.timing import median_seconds
from bench.kernels.workload import Experts

SHAPES = ("qwen3-30b-a3b", "gpt-oss-20b")
TYPES = ("bf16", "fp8", "int4", "awq", "nvfp4", "mxfp4", "gguf")
TOKENS = (1, 4, 16, 64, 512, 2048, 8192)
ROUNDS = 3
TOLERANCE = 8e-2
"""Between the sides. vLLM may round activations to FP8."""


def quantization_of(kind: str, experts: Experts) -> Any:
    if kind == "bf16":
        return None
    if kind == "gguf":
        from vllm_gguf_plugin.quantization import GGUFConfig

        return GGUFConfig()
    group = 64 if experts.model.width % 128 else 128
    methods: dict[str, tuple[str, dict[str, Any]]] = {
        "fp8": (
            "fp8",
            {"activation_scheme": "dynamic", "weight_block_size": [128] * 2},
        ),
        "int4": ("auto_gptq", {"bits": 4, "group_size": group, "sym": True}),
        "awq": ("auto_awq", {"bits": 4, "group_size": group, "zero_point": True}),
        "nvfp4": ("modelopt_fp4", {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
        "mxfp4": ("gpt_oss_mxfp4", {}),
    }
    name, stated = methods[kind]
    method = {"quant_method": name.removeprefix("auto_"), "desc_act": False}
    return quantization.get_quantization_config(name).from_config(method | stated)


def randomize(name: str, data: torch.Tensor, experts: Experts) -> None:
    """Gives products of about unit size. vLLM's padding stays zero."""
    model = experts.model
    spread = (model.hidden if name.startswith("w13") else model.width) ** -0.5
    if "g_idx" in name or "bias" in name:
        return
    if name.endswith(("scale_2", "input_scale")):
        data.fill_(spread / 3)
    elif data.dtype == torch.float8_e4m3fn and "scale" in name:
        data.copy_(torch.rand(data.shape) + 0.5)
    elif data.dtype == torch.uint8 and "scale" in name:
        data.fill_(127 + round(np.log2(spread / 3)))
    elif data.dtype == torch.uint8:
        rows = 2 * model.width if name.startswith("w13") else model.hidden
        columns = (model.hidden if name.startswith("w13") else model.width) // 2
        data[:, :rows, :columns].random_()
    elif "scale" in name:
        data.uniform_(0.5, 1.5).mul_(spread / (5 if data.element_size() == 2 else 1))
    elif data.dtype == torch.int32:
        data.view(torch.uint8).random_()
    else:
        values = torch.randn(data.shape, dtype=torch.bfloat16)
        data.copy_(values if data.element_size() == 1 else values * spread)


def load_gguf(layer: Any, experts: Experts) -> None:
    for shard, blocks in zip(
        ("w1", "w3", "w2"), experts.weights().values(), strict=True
    ):
        prefix = "w2" if shard == "w2" else "w13"
        parts = {"qweight_type": experts.format.ggml_type, "qweight": blocks}
        for leaf, data in parts.items():
            target = getattr(layer, f"{prefix}_{leaf}")
            target.weight_loader(target, torch.tensor(data), leaf, shard, 0)


class Side:
    """`mode` is that of MOE_VLLM, or empty for vLLM alone."""

    def __init__(self, kind: str, experts: Experts, mode: str) -> None:
        self.config = configs.VllmConfig()
        self.config.scheduler_config.max_num_batched_tokens = max(TOKENS)
        model = experts.model
        options = {"quant_config": quantization_of(kind, experts)}
        if kind == "mxfp4":
            options |= {"activation": "swigluoai", "has_bias": True}
        os.environ["MOE_VLLM"] = mode
        torch.manual_seed(0)
        with configs.set_current_vllm_config(self.config):
            self.runner = FusedMoEFactory(
                *(model.experts, model.used, model.hidden, model.width),
                params_dtype=torch.bfloat16,
                prefix="layers.0.experts",
                **options,
            )
            layer = self.runner.routed_experts
            if kind == "gguf":
                load_gguf(layer, experts)
            else:
                for name, parameter in layer.named_parameters():
                    if kind == "awq" or "zeros" not in name:
                        randomize(name, parameter.data, experts)
            if not mode:
                del layer.quant_method.process_weights_after_loading
            layer.quant_method.process_weights_after_loading(layer)
        self.is_taken = hasattr(layer.quant_method, "moec")

    def __call__(self, x: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        with set_forward_context(None, self.config):
            return self.runner(x.clone(), logits)

    def capture(self, x: torch.Tensor, routings: torch.Tensor) -> tuple[Any, Any]:
        self(x, routings[0])
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for logits in routings:
                y = self(x, logits)
        return graph, y


def compare(shape: str, kind: str, counts: list[int]) -> None:
    fits_k_blocks = Experts.parse(shape, "q4_k").has_whole_blocks
    experts = Experts.parse(shape, "q4_k" if fits_k_blocks else "q4_0")
    sides = [Side(kind, experts, mode) for mode in ("", "always")]
    if not sides[1].is_taken:
        sys.exit(f"vllm_layer.py: error: moec does not take {shape} in {kind}")
    ratios = []
    # The longest comes first, since the workspace may not move under a graph.
    for tokens in sorted(counts, reverse=True):
        x = torch.randn(tokens, experts.model.hidden, dtype=torch.bfloat16)
        calls = experts.count_calls(tokens)
        routings = torch.randn(calls, tokens, experts.model.experts)
        graphs, (theirs, ours) = zip(
            *(s.capture(x, routings) for s in sides), strict=True
        )
        rounds = [
            [median_seconds(graph.replay, torch.cuda.synchronize) for graph in graphs]
            for _ in range(ROUNDS)
        ]
        own, moec = (
            1e6 * statistics.median(each) / calls for each in zip(*rounds, strict=True)
        )
        error = float((ours.float() - theirs.float()).norm() / theirs.float().norm())
        ratios.append(own / moec)
        print(
            f"{shape:14} {kind:5} {tokens:5} {own:9.1f} {moec:9.1f} "
            f"{ratios[-1]:6.2f}x {error:9.1e}"
        )
        if not error < TOLERANCE:
            sys.exit("vllm_layer.py: error: the results differ")
    verdict = "takes" if Side(kind, experts, "1").is_taken else "leaves"
    mean = statistics.geometric_mean(ratios)
    print(f"{shape} {kind}: geometric mean {mean:.2f}x; the trial {verdict} the layer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=SHAPES)
    parser.add_argument("--types", nargs="+", default=TYPES, choices=TYPES)
    parser.add_argument("--tokens", nargs="+", default=TOKENS, type=int)
    args = parser.parse_args()
    if max(args.tokens) > max(TOKENS):
        parser.error(f"--tokens go up to {max(TOKENS)}")

    os.environ["MOE_VLLM"] = "1"
    moec_vllm.register()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        with configs.set_current_vllm_config(configs.VllmConfig()):
            distributed.init_distributed_environment(
                1, 0, f"file://{folder}/ranks", 0, "gloo"
            )
            distributed.initialize_model_parallel(1)
        init_workspace_manager(torch.device("cuda:0"))
        print("shape          type tokens   vLLM us   moec us  ratio  difference")
        with torch.device("cuda"):
            for shape in args.shapes:
                for kind in args.types:
                    # gpt-oss has no whole blocks of FP8, and alone has MXFP4.
                    if kind != ("fp8" if shape.startswith("gpt-oss") else "mxfp4"):
                        compare(shape, kind, args.tokens)


if __name__ == "__main__":
    main()
