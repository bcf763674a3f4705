"""A layer's experts, compiled and bound.

The packed weights and the layer's parameters share one piece of memory. So there is one
copy, and vLLM can load new weights where a captured CUDA graph reads them.
"""

import itertools
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import functional
from vllm import envs
from vllm.v1.worker.workspace import current_workspace_manager

from moec._binding import bind_packed, pack, packed_sizes
from moec._devices import parse_device
from moec._experts.graph import ExpertsGraph, Signature
from moec._runner import Runner
from moec.torch import launch, usable

from ._activations import activation_of
from ._formats import matrices_of

_ALIGNMENT = 256


def _offsets(sizes: Iterable[int]) -> list[int]:
    """Where each starts, and then where the last ends."""
    return [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]


def _read(layer: Any) -> tuple[ExpertsGraph, list[torch.nn.Parameter]]:
    moe, ((up, down), sources) = layer.moe_config, matrices_of(layer)
    signature = Signature(up.data.device, layer.top_k, moe.in_dtype, torch.float32)
    weighs_input = layer.apply_router_weight_on_input
    return ExpertsGraph(signature, up, activation_of(moe), down, weighs_input), sources


def _borrow_workspace(size: int) -> torch.Tensor:
    wanted = ((max(size, 1),), torch.uint8)
    return current_workspace_manager().get_simultaneous(wanted)[0]


class Packed:
    """Leaves the layer as it is until `move_in`."""

    def __init__(self, layer: Any) -> None:
        graph, self.sources = _read(layer)
        self._ir = graph.ir
        artifact = graph.compile(*["--batch-invariant"] * envs.VLLM_BATCH_INVARIANT)
        self.device = device = self.sources[0].device
        self._index = index = artifact.layers[0]
        context = artifact._context(parse_device(device), torch.get_num_threads())
        *starts, end = _offsets(size for _, size in packed_sizes(context, index))
        loaded = [each.nbytes for each in self.sources]
        self._homes = _offsets(loaded)
        self._homes[-1] = size = max(end, self._homes[-1])
        self.added_bytes = size - sum(loaded)
        self._memory = torch.empty(size, dtype=torch.uint8, device=device)
        self._addresses = [self._memory.data_ptr() + start for start in starts]
        with context.lock:
            bound = bind_packed(context, index, self._addresses)
        self._runner = Runner(context, index, (bound, [self._memory]))
        self._fill(graph)
        # vLLM pads with the id -1, which finds the entry that is added here.
        self._local_ids = ids = layer._expert_map
        if ids is not None:
            self._local_ids = torch.cat([ids, ids.new_full([1], -1)]).to(device)

    def _fill(self, graph: ExpertsGraph) -> None:
        weights = {
            name: usable(weight.clone() if self.holds(weight) else weight)
            for name, weight in graph.weights.items()
        }
        if self.device.type == "cuda":
            # Packing is not ordered after the work on torch's streams.
            torch.cuda.synchronize(self.device)
        context = self._runner.context
        with context.lock:
            pack(context, self._index, weights, self._addresses)

    def holds(self, tensor: torch.Tensor) -> bool:
        return bool(tensor.untyped_storage().data_ptr() == self._memory.data_ptr())

    def move_in(self) -> None:
        """Frees the loaded weights. The parameters become flat, so that nothing takes
        them for matrices, and keep the type by which vLLM will view them again."""
        homes = itertools.pairwise(self._homes)
        for parameter, (start, end) in zip(self.sources, homes, strict=True):
            parameter.data = self._memory[start:end].view(parameter.dtype)

    def reload(self, layer: Any) -> None:
        graph, self.sources = _read(layer)
        if graph.ir != self._ir:
            raise ValueError(f"the new weights of {layer.layer_name} have other types")
        self._fill(graph)
        self.move_in()

    def run(
        self, layer: Any, x: torch.Tensor, weights: torch.Tensor, ids: torch.Tensor
    ) -> torch.Tensor:
        """`x` and the result are as wide as for the layer's own method."""
        moe, runner = layer.moe_config, self._runner
        if self._local_ids is not None:
            ids = self._local_ids[ids]
        if x.shape[1] < moe.hidden_dim:
            x = functional.pad(x, (0, moe.hidden_dim - x.shape[1]))
        x, ids, weights = usable(x), usable(ids.int()), usable(weights.float())
        tokens = len(x)
        fits = ids.shape == weights.shape == (tokens, layer.top_k)
        if not fits or x.dtype != moe.in_dtype or x.shape[1:] != (moe.hidden_dim,):
            raise ValueError(f"{layer.layer_name} was built for other inputs")
        y = torch.empty_like(x)
        inputs = [x.data_ptr(), ids.data_ptr(), weights.data_ptr()]
        launch(runner, tokens, inputs, [y.data_ptr()], y, _borrow_workspace)
        if layer.quant_method.has_unpadded_output:
            return y[:, : moe.hidden_dim_unpadded].contiguous()
        return y
