"""Writes the layer, with external routing, and compiles it."""

import functools
import os
from typing import NamedTuple

import torch

from .._artifact import Artifact
from .._cache import compile_cached
from .._devices import parse_device
from .._native import Error
from .activation import Activation, Emitter, emit_activation
from .ir import TOKENS, Body, UnsupportedError, Value
from .matrices import Matrices, float_name, is_column_major

# Longer batches than the workspace holds run in chunks.
_MAX_TOKENS = 1 << 22
_WORKSPACE_LIMIT = 1 << 30


class Signature(NamedTuple):
    device: torch.device
    slots: int
    x_type: torch.dtype
    route_type: torch.dtype


def _allows_fp8_activations() -> bool:
    value = os.environ.get("MOE_FP8_ACTIVATIONS") or "0"
    if value not in ("0", "1"):
        raise ValueError(f"MOE_FP8_ACTIVATIONS must be 0 or 1, but is {value!r}")
    return value == "1"


def _target_of(device: torch.device) -> str:
    if device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"it runs on {device.type}")
    try:
        return parse_device(device).target()
    except Error as error:
        raise UnsupportedError(str(error)) from None


class ExpertsGraph:
    """`ir` is the layer. `weights` are views of the given tensors where they can be.
    `up` includes a gate, which `activation` takes from its columns. With
    `in_place`, experts whose columns are contiguous are declared so."""

    def __init__(
        self,
        signature: Signature,
        up: Matrices,
        activation: Activation,
        down: Matrices,
        weighs_input: bool = False,
        in_place: bool = False,
    ) -> None:
        self._in_place = in_place
        self._target = _target_of(signature.device)
        self._body = body = Body()
        self.weights: dict[str, torch.Tensor] = {}
        hidden, slots = up.columns, signature.slots
        if down.data.shape[1] != hidden:
            raise UnsupportedError("its input and output differ in width")

        x = Value("x", (TOKENS, hidden), float_name(signature.x_type))
        self._ids = Value("ids", (TOKENS, slots), "i32")
        route_type = float_name(signature.route_type)
        factors = Value("route_weights", (TOKENS, slots), route_type)
        inputs = (x, self._ids, factors)

        rows = body.reshape(body.cast(x, "f32"), TOKENS, 1, hidden)
        factors = body.reshape(body.cast(factors, "f32"), TOKENS, slots, 1)
        if weighs_input:
            rows = body.repeat(rows, TOKENS, slots, hidden)
            rows = body.call("mul", rows.shape, rows, factors)
        projected = self._projection(up, rows)
        rows = emit_activation(body, activation, up.data.shape[1], projected)
        if rows.shape[-1] != down.columns:
            raise UnsupportedError("its activation does not fit its down projection")
        rows = self._projection(down, rows)(range(hidden))
        if not weighs_input:
            rows = body.call("mul", rows.shape, rows, factors)
        y = body.slot(rows, 0)
        for index in range(1, slots):
            y = body.call("add", y.shape, y, body.slot(rows, index))
        y = body.cast(y, x.element)

        ports = ", ".join(f'{v}: {v.type} {{moe.name = "{v.name}"}}' for v in inputs)
        header = f'func.func @experts({ports}) -> ({y.type} {{moe.name = "y"}}) {{'
        self.ir = "\n".join([header, *body.lines, f"return {y} : {y.type}", "}\n"])

    def compile(self, *flags: str) -> Artifact:
        limit = f"--workspace-limit={_WORKSPACE_LIMIT}"
        flags += ("--gemm=fp8",) * _allows_fp8_activations()
        return compile_cached(self.ir, self._target, _MAX_TOKENS, limit, *flags)

    def _weight(
        self, tensor: torch.Tensor, element: str = "f32", columns: int = 0
    ) -> Value:
        name = f"weight{len(self.weights)}"
        self.weights[name] = tensor
        shape = (*tensor.shape[:-1], columns or tensor.shape[-1])
        if not tensor.is_floating_point():
            element = f"!moe.quant<{element}>"
        by_column = self._in_place and is_column_major(tensor)
        return self._body.weight(name, shape, element, by_column)

    def _scale(self, rows: Value, matrices: Matrices, columns: range) -> Value:
        if matrices.factors is None:
            return rows
        body, (experts, parts) = self._body, matrices.factors.shape
        run = matrices.data.shape[1] // parts
        part = columns[0] // run
        if columns[-1] // run != part:
            raise UnsupportedError("its activation mixes rows of different scales")
        table = self._weight(matrices.factors[:, part : part + 1])
        table = body.repeat(table, TOKENS, experts, 1)
        chosen = body.call("get_rows", (*self._ids.shape, 1), table, self._ids)
        return body.call("mul", rows.shape, rows, chosen)

    def _projection(self, matrices: Matrices, x: Value) -> Emitter:
        """Emits some columns of the product."""
        body, ids = self._body, self._ids

        def multiply(by: Matrices) -> Value:
            weight = self._weight(by.data, by.format, by.columns)
            shape = (*ids.shape, by.data.shape[1])
            return body.call("mul_mat_id", shape, weight, x, ids)

        whole = functools.cache(lambda: multiply(matrices))

        def emit(columns: range) -> Value:
            part = slice(columns.start, columns.stop, columns.step)
            if columns.step == 1:
                rows = body.columns(whole(), columns.start, len(columns))
            else:
                rows = multiply(matrices.rows(part))
            rows = self._scale(rows, matrices, columns)
            if matrices.bias is None:
                return rows
            bias = self._weight(matrices.bias[:, part].float())
            return body.call("add_id", rows.shape, rows, bias, ids)

        return emit
