"""A module's experts, compiled and bound."""

import weakref
from collections.abc import Callable
from typing import Any

import torch

from .._binding import bind_packed, packed_sizes
from .._context import Context
from .._devices import parse_device
from .._experts.graph import ExpertsGraph, Signature
from .._experts.ir import UnsupportedError
from .._experts.matrices import is_column_major
from .._runner import Runner
from ..torch import evaluate, launch, usable
from . import _aliases, _parking
from ._module import activation_of, outline, require_understood
from ._storage import matrices_of, parameter_names
from ._tape import Tape


def _place(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _lies_in(weight: torch.Tensor, parameters: list[torch.nn.Parameter]) -> bool:
    is_view = any(torch._C._is_alias_of(weight, each) for each in parameters)
    is_aligned = weight.data_ptr() % (4 if weight.is_cpu else 16) == 0
    is_dense = weight.is_contiguous() or is_column_major(weight)
    return bool(is_view and is_aligned and is_dense)


def _bind_in_place(context: Context, index: int, weights: dict[str, Any]) -> Runner:
    infos = packed_sizes(context, index)
    addresses = [weights[info.name].data_ptr() for info, _ in infos]
    with context.lock:
        layer = bind_packed(context, index, addresses)
    return Runner(context, index, (layer, []))


class Packing:
    """The kernels either read the parameters where they lie, or a copy. Then the
    parameters are parked, and `on_use` is called before anyone gets at them."""

    def __init__(
        self,
        module: Any,
        signature: Signature,
        discards: bool,
        on_use: Callable[[], None],
    ) -> None:
        self.signature = signature
        device = signature.device
        require_understood(module)
        named = {name: module._parameters[name] for name in parameter_names(module)}
        self._parameters = parameters = list(named.values())
        # The graph's own views would count too.
        aliased = [name for name, each in named.items() if _aliases.has_alias(each)]
        up, down = matrices_of(module)
        tape = Tape(activation_of(module), up.data.shape[1])
        layer = signature, up, activation_of(module), down
        graph = ExpertsGraph(*layer, in_place=True)

        def allow_copy() -> None:
            if aliased:
                raise UnsupportedError(
                    f"a copy of its {aliased[0]} could go stale: something else, such "
                    "as a state dict, a view or an array, shares that memory"
                )

        self.is_copy = not all(
            weight.device == device and _lies_in(weight, parameters)
            for weight in graph.weights.values()
        )
        if self.is_copy:
            allow_copy()
            if any(map(is_column_major, graph.weights.values())):
                graph = ExpertsGraph(*layer)  # Rows suit the kernels better.
        artifact, threads = graph.compile(), torch.get_num_threads()
        context = artifact._context(parse_device(device), threads)
        index, positions = artifact.layers[0], range(len(graph.weights))
        self.is_copy |= any(context.packed_bytes(index, each) for each in positions)
        if self.is_copy:
            allow_copy()
            weights = {name: usable(w.to(device)) for name, w in graph.weights.items()}
            self._runner = artifact.bind(
                weights, device=device, threads=threads
            )._runner
        else:
            self._runner = _bind_in_place(context, index, graph.weights)

        self._tape, self._outline = tape, outline(module)
        self._places = None
        storages = [] if self.is_copy else [p.untyped_storage() for p in parameters]
        # A move or a cast must free what is read in place.
        self._storages = list(map(weakref.ref, storages))
        self._kept = storages if discards else None
        if self.is_copy or discards:
            for parameter in parameters:
                _parking.park(parameter, discards, on_use)
            # torch.compile checks a module's tensors only once their dict has changed.
            module._parameters[""] = None
            del module._parameters[""]
        else:
            self._places = list(map(_place, parameters))

    def hold(self) -> list[object] | None:
        """What keeps the weights allocated, unless it is too late."""
        storages = [storage() for storage in self._storages]
        return None if any(each is None for each in storages) else storages

    def is_current(self, module: Any) -> bool:
        if outline(module) != self._outline or self.hold() is None:
            return False
        if self._places is None:
            has_weights = all(map(_parking.is_untouched, self._parameters))
        else:
            has_weights = list(map(_place, self._parameters)) == self._places
        return has_weights and self._tape.matches(activation_of(module))

    def run(
        self, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        """Decoding waits for this code, so it checks only what the signature leaves
        open, and has the layer explain what is wrong."""
        runner, (device, slots, _, _) = self._runner, self.signature
        tokens = x.shape[0]
        if not (
            x.shape == (tokens, runner.inputs[0].shape[1])
            and ids.shape == weights.shape == (tokens, slots)
            and ids.device == weights.device == device
        ):
            return evaluate(runner, (x, ids, weights))[0]
        x, ids, weights = usable(x), usable(ids), usable(weights)
        y = torch.empty_like(x)
        inputs = [x.data_ptr(), ids.data_ptr(), weights.data_ptr()]
        launch(runner, tokens, inputs, [y.data_ptr()], y)
        return y
