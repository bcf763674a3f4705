"""Runs bf16 or MXFP4 experts through triton_kernels, the kernels of gpt-oss: its
sort, a matmul that gathers and applies SwiGLU, and one that scatters and sums."""

from importlib import import_module
from typing import Any

import torch
from torch.nn.functional import pad

from bench.kernels.machine import Setup
from bench.kernels.workload import MXFP4, Experts
from bench.peers.catalog import import_vendored
from bench.peers.torch_device import DeviceCall, Layer, Matrices
from bench.peers.torch_method import Method
from bench.peers.triton_routing import mark_experts
from bench.peers.triton_steps import interleaved_swiglu

_MOST_TOKENS_ON_FOUR_WARPS = 512
"""The layout of MXFP4's scales decides the tile, and small batches want it narrow."""

Operand = tuple[Any, dict[int, Any]]
"""Weights, and their PrecisionConfig by the number of warps."""


class MatmulOgs(Method):
    def __init__(self, setup: Setup, experts: Experts, most_tokens: int) -> None:
        super().__init__(setup, experts, most_tokens)
        import_vendored(setup.vllm_folder, "triton_kernels")
        self._ogs = import_module("triton_kernels.matmul_ogs")
        self._routing = import_module("triton_kernels.routing")
        self._tensor = import_module("triton_kernels.tensor")
        self._layout = import_module("triton_kernels.tensor_details.layout")
        flags = import_module("triton_kernels.matmul_ogs_details.opt_flags")
        flags.reset_opt_flags_constraints()
        if self.format == MXFP4:  # As vLLM does on Hopper.
            flags.update_opt_flags_constraints({"split_k": 1})
        # The package's own SwiGLU is gpt-oss's, which adds 1 to `up`.
        swiglu = self._ogs.FnSpecs("plain_swiglu", interleaved_swiglu, ())
        self._activation = self._ogs.FusedActivation(swiglu, (), 2)

    def _operand(self, matrices: Matrices) -> Operand:
        if matrices.scales is None:
            return matrices.values.mT, {}
        wrap, convert = self._tensor.wrap_torch_tensor, self._tensor.convert_layout
        layout, options = self._layout.make_default_matmul_mxfp4_w_layout(1)
        values = convert(wrap(matrices.values.mT, self._tensor.FP4), layout, **options)
        # The kernel reads four scales at a time, even past a row's end.
        scales = pad(matrices.scales, (0, -matrices.scales.shape[2] % 4))

        def precision(warps: int) -> Any:
            choose = self._layout.make_default_matmul_mxfp4_w_scale_layout
            layout, options = choose(1, warps)
            swizzled = convert(wrap(scales.mT), layout, **options)
            return self._ogs.PrecisionConfig(weight_scale=swizzled)

        return values, {warps: precision(warps) for warps in (4, 8)}

    def prepare(self, layer: Layer) -> tuple[Operand, Operand]:
        def interleave(rows: torch.Tensor) -> torch.Tensor:
            return rows.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)

        values, scales = layer.gate_up.values, layer.gate_up.scales
        scales = None if scales is None else interleave(scales)
        gate_up = Matrices(interleave(values), scales)
        return self._operand(gate_up), self._operand(layer.down)

    def run(self, prepared: tuple[Operand, Operand], call: DeviceCall) -> None:
        (gate_up, gate_up_precision), (down, down_precision) = prepared
        tokens, experts = len(call.x), self.model.experts
        bits, counts = mark_experts(call.ids, experts)
        chosen = self._tensor.Bitmatrix(bits, [tokens, len(counts)], scratchpad=counts)
        routing, gather, scatter = self._routing.routing_from_bitmatrix(
            chosen, call.route_weights, call.ids, experts, self.model.used
        )
        warps = 4 if tokens <= _MOST_TOKENS_ON_FOUR_WARPS else 8
        hidden = self._ogs.matmul_ogs(
            *(call.x, gate_up, None, routing),
            gather_indx=gather,
            precision_config=gate_up_precision.get(warps),
            fused_activation=self._activation,
        )
        self._ogs.matmul_ogs(
            *(hidden, down, None, routing),
            scatter_indx=scatter,
            precision_config=down_precision.get(warps),
            gammas=routing.gate_scal,
            y=call.y[None],
        )
