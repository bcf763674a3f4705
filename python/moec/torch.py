"""Runs layers on torch tensors. Importing this defines `torch.ops.moec.run`."""

from collections.abc import Callable, Sequence

import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from ._native import Error
from ._runner import RUNNERS, Runner, shape_at
from ._views import DTYPE_NAMES, view_capsule

__all__: list[str] = []

DTYPES = {name: getattr(torch, dtype) for name, dtype in DTYPE_NAMES.items()}

# The caller allocates the outputs, so tracing needs no layer to know their shapes.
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


def is_in_forward_ad() -> bool:
    """`no_grad` does not stop tangents, and `requires_grad` does not show them."""
    return bool(forward_ad._current_level >= 0)


def _refuse_gradients(inputs: Sequence[torch.Tensor]) -> None:
    for tensor in inputs:
        if tensor.requires_grad and torch.is_grad_enabled():
            raise Error("a layer has no gradient; call it under torch.no_grad()")
    if is_in_forward_ad():
        raise Error("a layer has no gradient; call it outside forward-mode AD")


def launch(
    runner: Runner,
    tokens: int,
    inputs: list[int],
    outputs: list[int],
    beside: torch.Tensor,
    borrow: Callable[[int], torch.Tensor] | None = None,
) -> None:
    """Runs on checked addresses. `beside` is any tensor on the layer's device.
    `borrow` gives a GPU's workspace of so many bytes."""
    context = runner.context
    if beside.is_cpu:
        runner.launch(tokens, inputs, outputs)
        return
    # A workspace from torch's allocator is safe on any stream and in any graph,
    # and serves other ops between the calls.
    size = context.workspace_bytes(min(tokens, context.max_tokens))
    workspace = borrow(size) if borrow else beside.new_empty(size, dtype=torch.uint8)
    # torch.cuda.current_stream takes longer than a launch.
    stream = torch._C._cuda_getCurrentRawStream(context.device.ordinal)
    with context.lock:
        # The layers of a context share one cache of experts, whatever the stream.
        if runner.offloads and not torch.cuda.is_current_stream_capturing():
            if stream != context.latest_stream:
                torch.cuda.synchronize(beside.device)
            context.latest_stream = stream
        runner.launch(tokens, inputs, outputs, stream, (workspace.data_ptr(), size))


def _run(runner: Runner, inputs: Sequence[torch.Tensor], outputs: list[int]) -> None:
    given = [view_capsule(to_dlpack(usable(tensor))) for tensor in inputs]
    tokens = runner.count_tokens(given)
    sources = runner.addresses(runner.inputs, given, tokens)
    launch(runner, tokens, sources, outputs, inputs[0])


def _run_by_key(
    key: int, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
) -> None:
    runner = RUNNERS.get(key)
    if runner is None:
        raise Error(
            f"no layer has the key {key}; keep a layer alive while a graph uses it. "
            "A graph that calls a layer runs only in the process that traced it"
        )
    _refuse_gradients(inputs)
    wanted = [view_capsule(to_dlpack(tensor)) for tensor in outputs]
    tokens = runner.count_tokens(inputs)
    _run(runner, inputs, runner.addresses(runner.outputs, wanted, tokens))


_library.impl("run", _run_by_key, "CompositeExplicitAutograd")
torch.library.register_fake("moec::run", lambda *arguments: None, lib=_library)


def evaluate(runner: Runner, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    for tensor in inputs:
        if not isinstance(tensor, torch.Tensor):
            raise Error("the inputs must be all numpy arrays or all torch tensors")
    _refuse_gradients(inputs)
    tokens = runner.count_tokens(inputs)
    outputs = [
        inputs[0].new_empty(shape_at(port, tokens), dtype=DTYPES[port.type])
        for port in runner.outputs
    ]
    if is_untraced(inputs[0]):
        if torch._C._are_functorch_transforms_active():
            raise Error("a layer cannot run inside a transform of torch.func")
        _run(runner, inputs, [tensor.data_ptr() for tensor in outputs])
    else:
        torch.ops.moec.run.default(runner.key, inputs, outputs)
    return outputs
