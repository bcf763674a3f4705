"""Tells whether a parameter is the only way to its memory."""

import functools
import sys
from pathlib import Path

import torch


def _count_holders(parameter: torch.nn.Parameter) -> tuple[int, int, int]:
    """Counts what holds the tensor (DLPack, a collective), what holds its storage
    (a view, a state dict, numpy), and what holds the storage's Python object."""
    # Autograd's node holds the tensor while any graph lives, and writes nothing.
    node = None
    if parameter.requires_grad and not parameter.is_inference():
        with torch.inference_mode(False), torch.enable_grad():
            node = torch.autograd.graph.get_gradient_edge(parameter).node
    storage = parameter.untyped_storage()
    return (
        parameter._use_count() - (node is not None),
        torch._C._storage_Use_Count(storage._cdata),
        sys.getrefcount(storage),
    )


@functools.cache
def _holders_when_alone() -> tuple[int, int, int]:
    return _count_holders(torch.nn.Parameter(torch.empty(1, device="cpu"), False))


def watch(tensor: torch.Tensor) -> bool:
    """Makes the storage copy-on-write, with nothing to copy. torch ends that state
    whenever it hands out a writable address, through whichever tensor. Fails for
    memory that is not torch's own: numpy's, a file's, or shared with a process."""
    try:
        torch._lazy_clone(tensor)
    except RuntimeError:
        return False
    return True


def is_unwritten(tensor: torch.Tensor) -> bool:
    """Since `watch`."""
    return bool(torch._C._is_cow_tensor(tensor))


def _lies_in_checkpoint(tensor: torch.Tensor) -> bool:
    """safetensors and `torch.load` map a file privately, and keep no other way in."""
    address = tensor.data_ptr()
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _, _, inode = line.split()[:5]
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end:
            return access.endswith(b"p") and inode != b"0"
    return False


def has_alias(parameter: torch.nn.Parameter) -> bool:
    if _count_holders(parameter) != _holders_when_alone():
        return True
    return not (
        watch(parameter) or (parameter.is_cpu and _lies_in_checkpoint(parameter))
    )
