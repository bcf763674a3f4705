"""Runs a layer both ways, to learn whether moec should take it."""

import contextlib
import copy
import statistics
import sys
import time
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch.nn.parameter import is_lazy
from vllm.forward_context import set_forward_context
from vllm.utils.flashinfer import autotune

from ._packed import Packed

# Each is capped at the engine's longest batch.
_TOKENS = (1, 16, 256, 2048, 16384)
_ROUNDS = 5
_NOISE = 0.03
_MOST_GROWTH = 1 / 16
# vLLM may round activations to 4 bits. Weights that are misread differ by about 1.
_MOST_ERROR = 0.3

_Step = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""Takes `x` and the router's logits."""


class Verdict(NamedTuple):
    takes: bool
    reason: str


def _twin(layer: Any) -> Any:
    """A copy whose weights vLLM may lay out for its own kernels."""

    def clone(parameter: Any) -> Any:
        if parameter is None or is_lazy(parameter):
            return parameter
        made = torch.Tensor._make_subclass(type(parameter), parameter.data.clone())
        vars(made).update(vars(parameter))
        return made

    twin = copy.copy(layer)
    twin._buffers, twin._modules = dict(layer._buffers), dict(layer._modules)
    twin._parameters = {name: clone(each) for name, each in layer._parameters.items()}
    twin.moe_config = copy.copy(layer.moe_config)
    twin.quant_method = method = copy.copy(layer.quant_method)
    method.moe = twin.moe_config
    for name, value in vars(method).items():
        if isinstance(value, MethodType) and value.__self__ is layer.quant_method:
            vars(method)[name] = MethodType(value.__func__, method)
    method.process_weights_after_loading(twin)
    twin._ensure_moe_quant_config_init()
    return twin


def tensors_of(layer: Any) -> list[torch.Tensor]:
    """GGUF's method states its types in parameters that never get any data."""
    return [each for each in layer.parameters() if not is_lazy(each)]


def _bytes_of(layer: Any) -> int:
    storages = (each.untyped_storage() for each in tensors_of(layer))
    return sum({each.data_ptr(): each.nbytes() for each in storages}.values())


def _own_step(twin: Any, router: Any) -> _Step:
    def step(x: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        method = twin.quant_method
        if method.is_monolithic:
            return twin.forward_monolithic(x, router.prepare_monolithic_logits(logits))
        routing = router.select_experts(x, logits, method.topk_indices_dtype)
        return twin.forward_modular(x, *routing)

    return step


def _seconds(step: _Step, x: torch.Tensor, logits: torch.Tensor) -> float:
    x = x.clone()  # vLLM may work in place.
    if not x.is_cuda:
        start = time.perf_counter()
        step(x, logits)
        return time.perf_counter() - start
    # The launches queue up behind a delay, so they cost what they do in a graph.
    first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(10_000_000)
    first.record()
    step(x, logits)
    last.record()
    last.synchronize()
    return float(first.elapsed_time(last)) / 1000


def _agree(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    """For most tokens: a kernel that routes for itself may break ties otherwise."""
    errors = (ours.float() - theirs.float()).norm(dim=1)
    sizes = theirs.float().norm(dim=1)
    # A token with no expert on this rank shows nothing.
    telling = ((errors != 0) | (sizes != 0)).sum()
    return bool(4 * (~(errors <= _MOST_ERROR * sizes)).sum() <= telling)


def _compare(layer: Any, packed: Packed, router: Any, tunes: bool) -> Verdict:
    moe, twin = layer.moe_config, _twin(layer)
    generator = torch.Generator(packed.device).manual_seed(0)

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator, device=packed.device)

    def ours(x: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        return packed.run(layer, x, *router.select_experts(x, logits, torch.int32))

    theirs = _own_step(twin, router)
    is_padded = not layer.quant_method.skip_forward_padding
    hidden = moe.hidden_dim if is_padded else moe.hidden_dim_unpadded
    speedups = {}
    for tokens in sorted({min(each, moe.max_num_tokens) for each in _TOKENS}):
        x = random(tokens, hidden).to(moe.in_dtype)
        # Each round has other experts, as a cache would flatter the same ones.
        logits = random(1 + _ROUNDS, tokens, moe.num_logical_experts)
        first, *rounds = logits.to(moe.router_logits_dtype or moe.in_dtype)
        with autotune(tune_mode=True) if tunes else contextlib.nullcontext():
            wanted = theirs(x.clone(), first)
        if not _agree(ours(x, first), wanted):
            return Verdict(False, f"its results differ from vLLM's at {tokens} tokens")
        speedups[tokens] = statistics.median(
            _seconds(theirs, x, each) / _seconds(ours, x, each) for each in rounds
        )
    # A kernel may keep its weights outside the layer.
    loaded = _bytes_of(layer)
    growth = (loaded + packed.added_bytes) / max(_bytes_of(twin), loaded) - 1
    if growth > _MOST_GROWTH:
        return Verdict(False, f"its weights would take {growth:.0%} more memory")
    ratios = speedups.values()
    takes = min(ratios) >= 1 - _NOISE and statistics.geometric_mean(ratios) > 1
    figures = ", ".join(f"{ratio:.2f}x at {count}" for count, ratio in speedups.items())
    return Verdict(takes, f"its speed beside vLLM's is {figures} tokens")


def judge(layer: Any, packed: Packed, config: Any) -> Verdict:
    router = config.compilation_config.static_forward_context[layer.layer_name].router
    tunes = (
        packed.device.type == "cuda" and config.kernel_config.enable_flashinfer_autotune
    )
    try:
        with torch.no_grad(), set_forward_context(None, config):
            return _compare(layer, packed, router, tunes)
    finally:
        # The ranks will tune together, which hangs if one has results already.
        if tuner := sys.modules.get("flashinfer.autotuner"):
            tuner.AutoTuner.get().clear_cache()
