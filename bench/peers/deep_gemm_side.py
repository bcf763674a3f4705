"""Runs experts through DeepGEMM, which compiles its kernels with nvcc. With
quantised weights, both of its ways round activations to FP8."""

from types import SimpleNamespace
from typing import Any

import torch

from bench.kernels.machine import Setup
from bench.kernels.native import BenchError
from bench.kernels.workload import FP8, MXFP4, Experts
from bench.peers.catalog import import_vendored
from bench.peers.torch_device import DeviceCall, Layer, Matrices
from bench.peers.torch_method import Method
from bench.peers.triton_routing import place_pairs, spread, stage_call
from bench.peers.triton_steps import sum_slots


class GroupedGemm(Method):
    """Sorted rows in which each expert starts a tile, as vLLM feeds it on Hopper."""

    def __init__(self, setup: Setup, experts: Experts, most_tokens: int) -> None:
        super().__init__(setup, experts, most_tokens)
        self._library = import_vendored(setup.vllm_folder, "deep_gemm")

    def _operand(self, like: torch.Tensor, rows: int, width: int) -> Matrices:
        if self.format != FP8:
            return Matrices(like.new_empty(rows, width))
        # With scales in any other order, DeepGEMM spends a launch to transpose them.
        return Matrices(
            like.new_empty(rows, width, dtype=torch.float8_e4m3fn),
            like.new_empty(width // FP8.block_size, rows, dtype=torch.float32).T,
        )

    def _multiply(self, a: Matrices, b: Matrices, ends: torch.Tensor) -> torch.Tensor:
        shape = (len(a.values), b.values.shape[1])
        c = a.values.new_empty(shape, dtype=torch.bfloat16)
        if self.format == FP8:
            self._library.m_grouped_fp8_gemm_nt_contiguous(
                *((a.values, a.scales), (b.values, b.scales), c, ends),
                use_psum_layout=True,
            )
        else:
            self._library.m_grouped_bf16_gemm_nt_contiguous(
                a.values, b.values, c, ends, use_psum_layout=True
            )
        return c

    def run(self, prepared: Layer, call: DeviceCall) -> None:
        model, pairs = self.model, call.ids.numel()
        height = self._library.get_mk_alignment_for_contiguous_layout()
        rows = (pairs + min(pairs, model.experts) * (height - 1)) // height * height
        positions, ends = place_pairs(call.ids, model.experts, height)
        x = self._operand(call.x, rows, model.hidden)
        spread(call.x, x.values, x.scales, positions)
        inner = self._multiply(x, prepared.gate_up, ends)
        hidden = self._operand(call.x, rows, model.width)
        spread(inner, hidden.values, hidden.scales, positions)
        products = self._multiply(hidden, prepared.down, ends)
        sum_slots(products, call.y, positions, call.route_weights)


class MegaMoe(Method):
    """One kernel for the whole layer. It is made for many cards, and here has one."""

    MXFP4_ALIGNMENT = (256, 128)
    _WIDEST = 4096
    """Beyond it, nvcc would take seconds in each cell to fail a static assertion."""

    def __init__(self, setup: Setup, experts: Experts, most_tokens: int) -> None:
        super().__init__(setup, experts, most_tokens)
        model = self.model
        if model.width > self._WIDEST:
            raise BenchError(f"its kernel takes no experts wider than {self._WIDEST}")
        self._library = import_vendored(setup.vllm_folder, "deep_gemm")
        alone = SimpleNamespace(size=lambda: 1, rank=lambda: 0, barrier=lambda: None)
        self._buffer = self._library.get_symm_buffer_for_mega_moe(
            *(alone, model.experts, most_tokens, model.used, model.hidden, model.width),
            mma_type="fp8xfp4" if self.format == MXFP4 else "fp8xfp8",
        )

    def prepare(self, layer: Layer) -> Any:
        def operand(matrices: Matrices) -> tuple[torch.Tensor, torch.Tensor]:
            assert matrices.scales is not None
            if self.format != MXFP4:
                return matrices.values, matrices.scales
            words = matrices.scales.view(torch.int32)
            return matrices.values.view(torch.int8), words.mT.contiguous().mT

        transform = self._library.transform_weights_for_mega_moe
        return transform(operand(layer.gate_up), operand(layer.down))

    def run(self, prepared: Any, call: DeviceCall) -> None:
        buffer = self._buffer
        scales = buffer.x_sf.view(torch.float32)
        stage_call(call, buffer.x, scales, buffer.topk_idx, buffer.topk_weights)
        self._library.fp8_fp4_mega_moe(call.y, *prepared, buffer)
