"""Adds `experts_implementation="moec"` to transformers. `import moec` is enough."""

import torch
from transformers.integrations import moe

from . import _fallback, _forward, _parking
from ._module import is_experts
from ._state import state_of

__all__ = ["discard_originals", "unpack"]


def unpack(model: torch.nn.Module) -> None:
    """Frees the packed weights, and returns the parameters to their device. The
    next forward pass packs them again. Capture CUDA graphs again after this."""
    for module in filter(is_experts, model.modules()):
        state_of(module).reset(module)


def discard_originals(model: torch.nn.Module) -> None:
    """Has the next forward pass free each layer's parameters once they are packed.
    The model can then not be saved, copied, trained, moved or run in another way."""
    for module in filter(is_experts, model.modules()):
        state = state_of(module)
        state.discards = True
        if not _parking.has_discarded(module):
            state.reset(module)


moe.ALL_EXPERTS_FUNCTIONS.register(_fallback.NAME, _forward.forward)
