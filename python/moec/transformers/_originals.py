"""Looks after a module's own parameters while a packed copy does their work."""

from typing import Any

import torch

from .._native import Error
from ._graph import parameter_names
from ._ir import UnsupportedError


class _WatchedParameter(torch.nn.Parameter):  # type: ignore[misc]
    """Counts the uses of `.data`, through which a write escapes `_version`."""

    moec_data_uses = 0
    moec_home: torch.device | None = None
    """Where it was before moec moved it, unless its owner has moved it since."""

    @property
    def data(self) -> torch.Tensor:
        self.moec_data_uses += 1
        return super().data

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        self.moec_data_uses += 1
        self.moec_home = None
        torch.Tensor.data.__set__(self, value)


def watch(module: Any) -> None:
    """Makes every change of the parameters show in their `stamp`."""
    if getattr(getattr(module, "_hf_hook", None), "offload", False):
        raise UnsupportedError("accelerate offloads its weights")
    for name in parameter_names(module):
        parameter = module._parameters.get(name)
        if type(parameter) not in (torch.nn.Parameter, _WatchedParameter):
            raise UnsupportedError(f"its {name} is not a plain parameter")
        if parameter.is_meta:
            raise UnsupportedError(f"its {name} is not loaded")
        if parameter.is_inference():  # Such a tensor has no version.
            with torch.inference_mode(False):
                copy = parameter.detach().clone()
                parameter = torch.nn.Parameter(copy, parameter.requires_grad)
            module._parameters[name] = parameter
        parameter.__class__ = _WatchedParameter


def stamp(parameters: dict[str, Any], names: list[str]) -> list[object]:
    return [
        (id(each), each._version, each.data_ptr(), each.moec_data_uses)
        if type(each := parameters.get(name)) is _WatchedParameter
        else id(each)
        for name in names
    ]


def _move(parameter: torch.nn.Parameter, device: torch.device | str) -> None:
    with torch.inference_mode(False):
        parameter.data = parameter.detach().to(device)


def set_aside(module: Any, device: torch.device) -> None:
    """Frees what the parameters take of a GPU, or all of it if they may go."""
    names = parameter_names(module)
    if getattr(module, "_moec_discards", False):
        module._parameters.update(dict.fromkeys(names))
        module._moec_has_discarded = True
        module.register_state_dict_pre_hook(require)
    elif device.type != "cpu":
        for name in names:
            _move(module._parameters[name], "cpu")
            module._parameters[name].moec_home = device


def are_discarded(module: Any) -> bool:
    return hasattr(module, "_moec_has_discarded")


def require(module: Any, *_: object) -> None:
    if are_discarded(module):
        raise Error(
            f"this needs the original weights of {type(module).__name__}, and "
            "moec.transformers.discard_originals has freed them; load the model again"
        )


def restore(module: Any, device: torch.device | None) -> None:
    """Undoes `watch` and `set_aside`. With no `device`, the parameters go home."""
    require(module)
    for parameter in module.parameters():
        if type(parameter) is _WatchedParameter:
            if destination := device or parameter.moec_home:
                _move(parameter, destination)
            parameter.__class__ = torch.nn.Parameter
            for attribute in ("moec_data_uses", "moec_home"):
                parameter.__dict__.pop(attribute, None)
