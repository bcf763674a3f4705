"""Runs layers on torch tensors. Importing this defines `torch.ops.moec.run`."""

from collections.abc import Sequence

import torch
from torch.utils.dlpack import to_dlpack

from ._layer import LAYERS, Layer, shape_at
from ._native import Error
from ._views import DTYPE_NAMES, view_capsule

__all__: list[str] = []

DTYPES = {name: getattr(torch, dtype) for name, dtype in DTYPE_NAMES.items()}

# The caller allocates the outputs. So their shapes are part of a traced graph,
# and torch's cache on disk cannot confuse two layers that have the same key.
_library = torch.library.Library("moec", "DEF")
_library.define(
    "run(SymInt layer, Tensor[] inputs, Tensor(a!)[] outputs) -> ()",
    tags=torch.Tag.needs_fixed_stride_order,
)


def usable(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself, unless the kernels cannot read it as it lies."""
    alignment = 4 if tensor.is_cpu else 16
    if tensor.is_contiguous() and tensor.data_ptr() % alignment == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def is_untraced(tensor: torch.Tensor) -> bool:
    """Whether nothing would miss an op that bypasses torch's slow dispatcher."""
    return (
        not torch.compiler.is_compiling()
        and type(tensor) is torch.Tensor
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_tracing()
    )


def launch(
    layer: Layer,
    tokens: int,
    inputs: list[int],
    outputs: list[int],
    beside: torch.Tensor,
) -> None:
    """Runs on checked addresses. `beside` is any tensor on the layer's device."""
    context = layer._context
    if beside.is_cpu:
        layer._launch(tokens, inputs, outputs, 0, context.shared_workspace())
        return
    # A workspace from torch's allocator is safe on any stream and in any graph,
    # and serves other ops between the calls.
    size = context.workspace_bytes(min(tokens, context.max_tokens))
    workspace = beside.new_empty(size, dtype=torch.uint8)
    # torch.cuda.current_stream takes longer than a launch.
    stream = torch._C._cuda_getCurrentRawStream(context.device.ordinal)
    layer._launch(tokens, inputs, outputs, stream, (workspace.data_ptr(), size))


def _run(layer: Layer, inputs: Sequence[torch.Tensor], outputs: list[int]) -> None:
    given = [view_capsule(to_dlpack(usable(tensor))) for tensor in inputs]
    tokens = layer._count_tokens(given)
    sources = layer._addresses(layer.inputs, given, tokens)
    launch(layer, tokens, sources, outputs, inputs[0])


def _run_by_key(
    key: int, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
) -> None:
    layer = LAYERS.get(key)
    if layer is None:
        raise Error(
            f"no layer has the key {key}; keep a layer alive while a graph uses it"
        )
    wanted = [view_capsule(to_dlpack(tensor)) for tensor in outputs]
    tokens = layer._count_tokens(inputs)
    _run(layer, inputs, layer._addresses(layer.outputs, wanted, tokens))


_library.impl("run", _run_by_key, "CompositeExplicitAutograd")
torch.library.register_fake("moec::run", lambda *arguments: None, lib=_library)


def evaluate(layer: Layer, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    for tensor in inputs:
        if not isinstance(tensor, torch.Tensor):
            raise Error("the inputs must be all numpy arrays or all torch tensors")
        if tensor.requires_grad and torch.is_grad_enabled():
            raise Error("a layer has no gradient; call it under torch.no_grad()")
    tokens = layer._count_tokens(inputs)
    outputs = [
        inputs[0].new_empty(shape_at(port, tokens), dtype=DTYPES[port.type])
        for port in layer.outputs
    ]
    if is_untraced(inputs[0]):
        _run(layer, inputs, [tensor.data_ptr() for tensor in outputs])
    else:
        torch.ops.moec.run.default(layer.key, inputs, outputs)
    return outputs


def allocate_idle(size: int, beside: torch.Tensor) -> torch.Tensor:
    """Bytes on the GPU of `beside`. When this returns, no work is pending on either."""
    memory = beside.new_empty(size, dtype=torch.uint8)
    torch.cuda.synchronize(beside.device)
    return memory
