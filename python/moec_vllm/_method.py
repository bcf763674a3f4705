"""The method of a layer that moec has taken."""

import functools
from typing import Any

import torch
from vllm.forward_context import get_forward_context
from vllm.model_executor.model_loader.reload.lifecycle import weight_update_active

from moec import Error

from ._packed import Packed


def _run_by_name(
    name: str, x: torch.Tensor, weights: torch.Tensor, ids: torch.Tensor, width: int
) -> torch.Tensor:
    layer = get_forward_context().no_compile_layers[name].routed_experts
    return layer.quant_method.moec.run(layer, x, weights, ids)


_run_op = torch.library.custom_op("moec::_run_in_vllm", _run_by_name, mutates_args=())
_run_op.register_fake(
    lambda name, x, weights, ids, width: x.new_empty(x.shape[0], width)
)


@functools.cache
def _derive(own: Any) -> type:
    class Taken(own):  # type: ignore[misc]
        moec: Packed
        is_monolithic = False
        accepts_quantized_input = False
        topk_indices_dtype = torch.int32

        def get_fused_moe_quant_config(self, layer: Any) -> None:
            return None

        def process_weights_after_loading(self, layer: Any) -> None:
            self.moec.reload(layer)

        def apply(
            self,
            layer: Any,
            x: torch.Tensor,
            topk_weights: torch.Tensor,
            topk_ids: torch.Tensor,
            **_: Any,
        ) -> torch.Tensor:
            if not torch.compiler.is_compiling():
                return self.moec.run(layer, x, topk_weights, topk_ids)
            # Only on the CPU does vLLM trace this far.
            moe, is_cut = self.moe, self.has_unpadded_output
            width = moe.hidden_dim_unpadded if is_cut else moe.hidden_dim
            return _run_op(layer.layer_name, x, topk_weights, topk_ids, width)

    # vLLM's loaders tell methods apart by this.
    Taken.__name__ = own.__name__
    return Taken


def _guard(load: Any, packed: Packed) -> Any:
    @functools.wraps(load)
    def guarded(param: Any, *args: Any, **kwargs: Any) -> Any:
        if param.ndim == 1 and packed.holds(param) and not weight_update_active():
            raise Error(
                "moec has packed these weights; update them through vLLM's "
                "reload_weights or its weight transfer, not load_weights alone"
            )
        return load(param, *args, **kwargs)

    return guarded


def take(layer: Any, packed: Packed) -> None:
    packed.move_in()
    for parameter in packed.sources:
        parameter.weight_loader = _guard(parameter.weight_loader, packed)
    method = layer.quant_method
    method.__class__ = _derive(method.__class__)
    method.moec = packed
