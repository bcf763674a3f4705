"""Runs bf16 experts through SonicMoE's layer for inference, from after its router."""

import torch
from sonicmoe import functional

from bench.peers.torch_device import DeviceCall, Layer
from bench.peers.torch_method import Method


class SonicMoe(Method):
    def run(self, prepared: Layer, call: DeviceCall) -> None:
        model, pairs = self.model, call.ids.numel()
        counts, offsets = (call.ids.new_empty(model.experts + more) for more in (0, 1))
        tokens, order, positions = (call.ids.new_empty(pairs) for _ in range(3))
        functional.TC_topk_router_metadata_triton(
            call.ids, model.experts, counts, offsets, tokens, order, positions
        )
        hidden = call.x.new_empty(pairs, model.width)
        products = call.x.new_empty(pairs, model.hidden)
        gate_up, down = (
            torch.permute(each.values, (1, 2, 0))
            for each in (prepared.gate_up, prepared.down)
        )
        functional._up_projection_forward(
            *(call.x, gate_up, None, hidden, None, offsets, tokens, "swiglu"),
            is_inference_mode_enabled=True,
            concat_layout=True,
        )
        functional._down_projection_forward(down, hidden, products, None, offsets)
        functional._router_forward(
            *(products, call.y, call.route_weights.flatten(), positions, None),
            *(model.used, model.hidden),
            is_varlen_K=False,
        )
