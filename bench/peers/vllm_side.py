"""Runs bf16 or FP8 experts through vLLM's Triton kernel, launched as vLLM does.

The host sorts beforehand, and that is not timed, which favours vLLM.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.errors import TritonError
from triton.tools.tensor_descriptor import TensorDescriptor

from bench.kernels.machine import Setup
from bench.kernels.timing import Action, Measurement, median_seconds, sample_seconds
from bench.kernels.workload import FP8, Call, Experts, Ids
from bench.peers.torch_device import DeviceCall, Layer, Matrices, TorchDevice
from bench.peers.triton_steps import Launch, compile_only, launch_now, stage, sum_slots
from bench.peers.vllm_kernel import (
    Config,
    candidates,
    describe,
    find_sources,
    load_kernel,
)


@dataclass(frozen=True)
class Blocks:
    """The rows of each block of a GEMM, all of which go to one expert."""

    pairs: torch.Tensor | None
    """None if each pair is a block of its own."""
    experts: torch.Tensor
    used_rows: torch.Tensor
    launched_rows: int


def assign_blocks(
    ids: Ids, experts: int, height: int, upload: Callable[[Ids], torch.Tensor]
) -> Blocks:
    flat = ids.ravel()
    if 4 * flat.size <= experts:  # vLLM does not sort so few pairs.
        rows = flat.size * height
        return Blocks(None, upload(flat), upload(np.array([rows], np.int32)), rows)
    counts = np.bincount(flat, minlength=experts)
    blocks = -(-counts // height)
    padding = blocks * height - counts
    order = np.argsort(flat, kind="stable")
    # The launch cannot know the routing, so it covers the worst one.
    most = min(flat.size + experts * (height - 1), flat.size * height)
    pairs = np.full(most, flat.size, np.int32)
    pairs[np.arange(flat.size) + (padding.cumsum() - padding)[flat[order]]] = order
    owners = np.full(-(-most // height), -1, np.int32)
    owners[: blocks.sum()] = np.arange(experts).repeat(blocks)
    used = np.array([blocks.sum() * height], np.int32)
    return Blocks(upload(pairs), upload(owners), upload(used), most)


class Pipeline:
    """The launches of one call, and the buffers between them."""

    def __init__(
        self, kernel: Any, experts: Experts, x: torch.Tensor, launch: Launch
    ) -> None:
        self._kernel, self._launch = kernel, launch
        model = experts.model
        self._used, self._is_fp8 = model.used, experts.format == FP8
        self._pairs = pairs = len(x) * model.used

        def operand(rows: int, width: int) -> Matrices:
            if not self._is_fp8:
                return Matrices(x.new_empty(rows, width))
            return Matrices(
                x.new_empty(rows, width, dtype=torch.float8_e4m3fn),
                x.new_empty(rows, width // FP8.block_size, dtype=torch.float32),
            )

        self._rounded_x = operand(*x.shape) if self._is_fp8 else None
        self._inner = x.new_empty(pairs, 2 * model.width)
        self._hidden = operand(pairs, model.width)
        self._products = x.new_empty(pairs, model.hidden)

    def run(
        self, layer: Layer, call: DeviceCall, blocks: Blocks, config: Config
    ) -> None:
        x, hidden, launch = Matrices(call.x), self._hidden, self._launch
        if self._rounded_x:
            x = self._rounded_x
            stage(call.x, x.values, x.scales, launch)
        self._multiply(x, layer.gate_up, self._inner, None, blocks, config)
        stage(self._inner, hidden.values, hidden.scales, launch)
        products = self._products if self._used > 1 else call.y
        self._multiply(hidden, layer.down, products, call.route_weights, blocks, config)
        if self._used > 1:
            sum_slots(products, call.y, launch=launch)

    def _multiply(
        self,
        a: Matrices,
        b: Matrices,
        c: torch.Tensor,
        route_weights: torch.Tensor | None,
        blocks: Blocks,
        config: Config,
    ) -> None:
        _, columns, depth = b.values.shape
        height, width, step = (config[f"BLOCK_SIZE_{axis}"] for axis in "MNK")
        is_fp8, known = self._is_fp8, self._kernel.arg_names
        use_tma = bool(config.get("USE_TMA", True)) and is_fp8 and columns % width == 0
        descriptor = None
        if use_tma and "b_desc" in known:
            descriptor = TensorDescriptor.from_tensor(b.values, [1, width, step])

        def strides(tensor: torch.Tensor | None, *names: str) -> dict[str, int]:
            steps = (0,) * len(names) if tensor is None else tensor.stride()
            return {f"stride_{n}": s for n, s in zip(names, steps, strict=True)}

        arguments = {
            **{"a_ptr": a.values, "a_scale_ptr": a.scales, "a_desc": None, "c_ptr": c},
            **{"b_ptr": b.values, "b_scale_ptr": b.scales, "b_desc": descriptor},
            "b_bias_ptr": None,
            "topk_weights_ptr": route_weights,
            "sorted_token_ids_ptr": blocks.pairs,
            "expert_ids_ptr": blocks.experts,
            "num_tokens_post_padded_ptr": blocks.used_rows,
            **{"N": columns, "K": depth, "EM": blocks.launched_rows},
            "num_valid_tokens": self._pairs,
            **strides(a.values, "am", "ak"),
            **strides(a.scales, "asm", "ask"),
            **strides(b.values, "be", "bn", "bk"),
            **strides(b.scales, "bse", "bsn", "bsk"),
            **strides(c, "cm", "cn"),
            **strides(None, "bbe", "bbn"),
            **dict.fromkeys(("group_n", "group_k"), FP8.block_size * is_fp8),
            "naive_block_assignment": blocks.pairs is None,
            "MUL_ROUTED_WEIGHT": route_weights is not None,
            "top_k": self._pairs // len(a.values),
            "compute_type": tl.bfloat16,
            "use_fp8_w8a8": is_fp8,
            **dict.fromkeys(("use_int8_w8a8", "use_int8_w8a16", "HAS_BIAS"), False),
            **dict.fromkeys(("per_channel_quant", "per_out_ch_quant"), False),
            "SPLIT_K": 1,
            "SWAP_AB": is_fp8 and height < 64 <= width,
            "USE_TMA_B": use_tma,
            **config,
        }
        # Versions of the kernel differ in the options that they have.
        accepted = {*known, "num_warps", "num_stages"}
        self._launch(
            self._kernel,
            triton.cdiv(blocks.launched_rows, height) * triton.cdiv(columns, width),
            {name: value for name, value in arguments.items() if name in accepted},
        )


class VllmExperts:
    def __init__(
        self, setup: Setup, experts: Experts, device: TorchDevice, layers: list[Layer]
    ) -> None:
        self._sources = find_sources(setup.vllm_folder)
        self._kernel = load_kernel(self._sources)
        self._experts = experts
        self._device, self._layers = device, layers

    def measure(self, calls: list[Call]) -> Measurement:
        """With the fastest of the candidate configurations."""
        experts, device = self._experts, self._device
        uploaded = [device.upload_call(call) for call in calls]
        pipeline = Pipeline(self._kernel, experts, uploaded[0].x, launch_now)
        blocks: dict[int, list[Blocks]] = {}

        def capture(config: Config) -> Action:
            height = config["BLOCK_SIZE_M"]
            if height not in blocks:
                blocks[height] = [
                    assign_blocks(c.ids, experts.model.experts, height, device.upload)
                    for c in calls
                ]

            def enqueue() -> None:
                each = zip(cycle(self._layers), uploaded, blocks[height])
                for layer, call, of_call in each:
                    pipeline.run(layer, call, of_call, config)

            return device.capture(enqueue)

        trials, failures = [], []
        for config in candidates(self._sources, experts, len(calls[0].x)):
            try:
                replay = capture(config)
            except (TritonError, RuntimeError) as error:  # Such as too large a tile.
                failures.append(error)
                continue
            seconds = min(sample_seconds(replay, device.wait) for _ in range(2))
            trials.append((seconds, describe(config), replay))
        if not trials:
            raise failures[0]
        _, best, replay = min(trials, key=lambda trial: trial[0])
        uploaded[-1].y.fill_(torch.nan)
        seconds = median_seconds(replay, device.wait) / len(calls)
        note = f"{best}; the best of {len(trials)}"
        return Measurement(seconds, device.download(uploaded[-1].y), note=note)


def precompile(sources: Path, experts: Experts, tokens: int, config: Config) -> None:
    """Fills Triton's cache for Hopper without touching the device, which another
    process is timing. Triton is left unable to launch in this process."""
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        )
    )

    def empty(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device="meta")

    def matrices(rows: int, columns: int) -> Matrices:
        count, size = model.experts, FP8.block_size
        if experts.format != FP8:
            return Matrices(empty(count, rows, columns, dtype=torch.bfloat16))
        codes = empty(count, rows, columns, dtype=torch.float8_e4m3fn)
        return Matrices(codes, empty(count, rows // size, columns // size))

    def upload(table: Ids) -> torch.Tensor:
        return empty(*table.shape, dtype=torch.int32)

    model = experts.model
    hidden, width = model.hidden, model.width
    layer = Layer(matrices(2 * width, hidden), matrices(hidden, width))
    x = empty(tokens, hidden, dtype=torch.bfloat16)
    ids = np.zeros((tokens, model.used), np.int32)
    call = DeviceCall(x, upload(ids), empty(*ids.shape), x)
    pipeline = Pipeline(load_kernel(sources), experts, x, compile_only)
    blocks = assign_blocks(ids, model.experts, config["BLOCK_SIZE_M"], upload)
    pipeline.run(layer, call, blocks, config)
