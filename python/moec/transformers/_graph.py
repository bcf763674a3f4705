"""States a module of experts as a layer with external routing."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ..torch import DTYPES
from ._activation import emit_activation
from ._ir import TOKENS, Body, UnsupportedError, Value
from ._module import activation_of, parameter_names
from ._tape import Tape

_FLOATS = {DTYPES[name]: name for name in ("f32", "f16", "bf16")}


def _float_name(dtype: torch.dtype) -> str:
    if dtype not in _FLOATS:
        raise UnsupportedError(f"it works in {dtype}")
    return _FLOATS[dtype]


class ExpertsGraph:
    """`ir` is the layer, `weights` are views of the module's parameters, and
    `tape` tells whether the activation is still the one in the layer."""

    def __init__(
        self, module: Any, slots: int, x_type: torch.dtype, route_type: torch.dtype
    ) -> None:
        self._module = module
        self._body = body = Body()
        self.weights: dict[str, torch.Tensor] = {}
        up_name, down_name, *_ = parameter_names(module)
        _, up_rows, hidden = self._matrices(up_name).shape
        _, result_width, width = self._matrices(down_name).shape
        if result_width != hidden:
            raise UnsupportedError("its input and output differ in width")

        x = Value("x", (TOKENS, hidden), _float_name(x_type))
        self._ids = Value("ids", (TOKENS, slots), "i32")
        factors = Value("route_weights", (TOKENS, slots), _float_name(route_type))
        inputs = (x, self._ids, factors)

        rows = body.reshape(body.cast(x, "f32"), TOKENS, 1, hidden)
        function = activation_of(module)
        self.tape = Tape(function, up_rows)
        rows = emit_activation(body, function, up_rows, self._projection(up_name, rows))
        if rows.shape[-1] != width:
            raise UnsupportedError("its activation does not fit its down_proj")
        rows = self._projection(down_name, rows)(range(hidden))
        factors = body.reshape(body.cast(factors, "f32"), TOKENS, slots, 1)
        rows = body.call("mul", rows.shape, rows, factors)
        y = body.slot(rows, 0)
        for index in range(1, slots):
            y = body.call("add", y.shape, y, body.slot(rows, index))
        y = body.cast(y, x.element)

        ports = ", ".join(f'{v}: {v.type} {{moe.name = "{v.name}"}}' for v in inputs)
        header = f'func.func @experts({ports}) -> ({y.type} {{moe.name = "y"}}) {{'
        self.ir = "\n".join([header, *body.lines, f"return {y} : {y.type}", "}\n"])

    def _matrices(self, name: str) -> torch.Tensor:
        matrices = self._module._parameters[name].detach()
        return matrices.mT if self._module.is_transposed else matrices

    def _weight(self, tensor: torch.Tensor) -> Value:
        name = f"weight{len(self.weights)}"
        self.weights[name] = tensor
        return self._body.weight(name, tuple(tensor.shape), _float_name(tensor.dtype))

    def _projection(self, name: str, x: Value) -> Callable[[range], Value]:
        """Emits some columns of the product with the parameter `name`."""
        body, ids, matrices = self._body, self._ids, self._matrices(name)

        def multiply(by: torch.Tensor) -> Value:
            shape = (*ids.shape, by.shape[1])
            return body.call("mul_mat_id", shape, self._weight(by), x, ids)

        whole = functools.cache(lambda: multiply(matrices))

        def emit(columns: range) -> Value:
            part = slice(columns.start, columns.stop, columns.step)
            if columns.step == 1:
                rows = body.columns(whole(), columns.start, len(columns))
            else:
                rows = multiply(matrices[:, part])
            if not self._module.has_bias:
                return rows
            bias = self._module._parameters[f"{name}_bias"].detach()[:, part].float()
            return body.call("add_id", rows.shape, rows, self._weight(bias), ids)

        return emit
