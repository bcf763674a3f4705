"""Takes a layer from its method once its weights are loaded, or leaves it there.

Until then a layer is vLLM's in every way, so one that is left is as without moec.
"""

import functools
from typing import Any

import torch
from vllm.config import get_current_vllm_config
from vllm.distributed import get_tp_group
from vllm.model_executor.layers.fused_moe import RoutedExperts

from moec._experts.ir import UnsupportedError

from . import LOG, mode
from ._method import take
from ._obstacles import require_no_obstacle
from ._packed import Packed
from ._trial import Verdict, judge, tensors_of

_VERDICTS: dict[tuple[object, ...], Verdict] = {}
"""Equal layers share a trial."""


def _kind(layer: Any) -> tuple[object, ...]:
    tensors = ((each.shape, each.dtype, each.device) for each in tensors_of(layer))
    return type(layer.quant_method), layer.activation, layer.top_k, *tensors


def _pack_if_better(layer: Any, config: Any) -> tuple[Packed | None, Verdict]:
    kind = _kind(layer)
    is_forced = mode() == "always"
    verdict = Verdict(True, "MOE_VLLM is always") if is_forced else _VERDICTS.get(kind)
    if verdict and not verdict.takes:
        return None, verdict
    try:
        require_no_obstacle(layer, config)
        packed = Packed(layer)
        if not verdict:
            verdict = _VERDICTS[kind] = judge(layer, packed, config)
        return packed if verdict.takes else None, verdict
    except UnsupportedError as error:
        return None, Verdict(False, str(error))
    except Exception as error:  # The layer is untouched, so vLLM can still start.
        LOG.debug("moec has failed on %s", layer.layer_name, exc_info=True)
        _VERDICTS[kind] = Verdict(False, f"it could not be tried: {error!r}")
        return None, _VERDICTS[kind]


def _holds_on_all_ranks(holds: bool) -> bool:
    """Ranks tune vLLM's kernels together, and would wait for one that runs moec's."""
    group, vote = get_tp_group(), torch.tensor([int(holds)], device="cpu")
    if group.world_size > 1:
        least = torch.distributed.ReduceOp.MIN
        torch.distributed.all_reduce(vote, least, group.cpu_group)
    return bool(vote)


def _decide(config: Any, layer: Any) -> None:
    method = layer.quant_method
    del method.process_weights_after_loading
    packed, verdict = _pack_if_better(layer, config)
    if not _holds_on_all_ranks(verdict.takes) and verdict.takes:
        packed, verdict = None, Verdict(False, "another rank leaves it")
        _VERDICTS[_kind(layer)] = verdict
    action = "takes %s" if packed else "leaves %s to vLLM"
    LOG.info(f"moec {action}: %s", layer.layer_name, verdict.reason)
    if packed is None:
        method.process_weights_after_loading(layer)
        return
    take(layer, packed)
    # This is part of the key of vLLM's cache of compiled graphs.
    config.additional_config.setdefault("moec", []).append(layer.layer_name)


_build = RoutedExperts.__init__


@functools.wraps(_build)
def _build_and_watch(self: Any, *args: Any, **kwargs: Any) -> None:
    _build(self, *args, **kwargs)
    decide = functools.partial(_decide, get_current_vllm_config())
    self.quant_method.process_weights_after_loading = decide


# register_oot would miss the subclasses, such as gpt-oss's.
RoutedExperts.__init__ = _build_and_watch
