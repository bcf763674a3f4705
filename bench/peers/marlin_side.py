"""Runs FP8 or MXFP4 experts through the sort and the Marlin kernel in vLLM's
compiled extension. Marlin decodes weights to bf16, and leaves activations so."""

import torch

from bench.kernels.machine import Setup
from bench.kernels.workload import FP8, MXFP4, Experts
from bench.peers.catalog import find_in_vllm
from bench.peers.torch_device import DeviceCall, Layer, Matrices, unpack_nibbles
from bench.peers.torch_method import Method
from bench.peers.triton_steps import stage, sum_slots

_BLOCKS_PER_SM = 4
# vLLM's ScalarType: exponent bits, mantissa bits, signed, finite, the kind of NaN.
_E4M3_ID = 4 | 3 << 8 | 1 << 16 | 1 << 49 | 2 << 50
_E2M1_ID = 2 | 1 << 8 | 1 << 16 | 1 << 49
_E4M3_TO_BF16_BIAS = 2.0**120


def repack(matrices: Matrices, is_mxfp4: bool) -> Matrices:
    """Orders each 64 rows by 16 columns as the lanes of mma.sync hold them."""
    assert matrices.scales is not None
    codes, scales = matrices.values.view(torch.uint8), matrices.scales.mT
    if is_mxfp4:
        codes = unpack_nibbles(codes).flatten(2)
    else:
        scales = scales.bfloat16().repeat_interleave(FP8.block_size, 2)
        scales = scales * _E4M3_TO_BF16_BIAS
    experts, rows, columns = codes.shape
    tiles = codes.view(experts, rows // 64, 4, 2, 8, columns // 16, 2, 4, 2)
    in_word = (8, 3, 6) if is_mxfp4 else (3, 8, 6)
    tiles = tiles.permute(0, 5, 1, 4, 7, 2, *in_word)
    scales = scales.unflatten(2, (-1, 8, 8)).mT
    if is_mxfp4:
        tiles = tiles[..., 0] | tiles[..., 1] << 4
        scales = scales.unflatten(4, (2, 2, 2)).mT.view(torch.float8_e8m0fnu)
    words = tiles.reshape(experts, columns // 16, -1).view(torch.int32)
    return Matrices(words, scales.reshape(experts, -1, rows).contiguous())


class Marlin(Method):
    MXFP4_ALIGNMENT = (256, 128)

    def __init__(self, setup: Setup, experts: Experts, most_tokens: int) -> None:
        super().__init__(setup, experts, most_tokens)
        torch.ops.load_library(find_in_vllm(setup.vllm_folder, "_moe_C*.so"))
        count = torch.cuda.get_device_properties(0).multi_processor_count
        self._locks = torch.zeros(count * _BLOCKS_PER_SM, dtype=torch.int32).cuda()

    def prepare(self, layer: Layer) -> Layer:
        is_mxfp4 = self.format == MXFP4
        return Layer(repack(layer.gate_up, is_mxfp4), repack(layer.down, is_mxfp4))

    def run(self, prepared: Layer, call: DeviceCall) -> None:
        model, pairs, kernels = self.model, call.ids.numel(), torch.ops._moe_C
        roomy = (h for h in (8, 16, 32, 48) if pairs / model.experts < 0.9 * h)
        height = next(roomy, 64)
        rows = min(pairs + model.experts * (height - 1), pairs * height)
        blocks = [call.ids.new_empty(size) for size in (rows, -(-rows // height), 1)]
        kernels.moe_align_block_size(call.ids, model.experts, height, *blocks, None)

        def multiply(a: torch.Tensor, b: Matrices, c: torch.Tensor) -> None:
            kernels.moe_wna16_marlin_gemm(
                *(a, c, b.values, None, b.scales, None, None, self._locks, *blocks),
                topk_weights=call.route_weights,
                moe_block_size=height,
                top_k=pairs // len(a),
                mul_topk_weights=b is prepared.down,
                b_type_id=_E2M1_ID if self.format == MXFP4 else _E4M3_ID,
                **{"size_m": len(a), "size_n": c.shape[1], "size_k": a.shape[1]},
                **{"use_atomic_add": False, "use_fp32_reduce": True},
                is_zp_float=False,
                **dict.fromkeys(("thread_k", "thread_n", "blocks_per_sm"), -1),
            )

        inner = call.x.new_empty(pairs, 2 * model.width)
        hidden = call.x.new_empty(pairs, model.width)
        products = call.x.new_empty(pairs, model.hidden) if model.used > 1 else call.y
        multiply(call.x, prepared.gate_up, inner)
        stage(inner, hidden)
        multiply(hidden, prepared.down, products)
        if model.used > 1:
            sum_slots(products, call.y)
