"""Every op runs in a plain kernel, on operands with any strides."""

import numpy as np

from moec_testing.execution import ExecutionTest
from moec_testing.families import FAMILIES
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.graph import Graph, T
from moec_testing.models import MoeModel
from moec_testing.testcase import each

TOKENS = 37
F32_TOLERANCE = 1e-5
UNARY = [
    "abs",
    "ceil",
    "exp",
    "gelu",
    "gelu_erf",
    "relu",
    "sigmoid",
    "silu",
    "softplus",
    "sqr",
    "tanh",
]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -17, 19.5, 80, -80, 3e38, -3e38]


def transposed(g, x):
    _, rows, columns = x.shape
    return g.view(x, (T, columns, rows), 0, (x.strides[0], 4, x.strides[1]))


class Primitives(ExecutionTest):
    def build(self, g, *flags):
        tensors = {
            name: Tensor.random(
                w.element.removeprefix("!moe.quant<").rstrip(">"), w.shape, self.rng
            )
            for name, w in g.weights.items()
        }
        weights = self.new_path(".gguf") if tensors else None
        if weights:
            write_gguf(weights, {"general.architecture": "test"}, tensors)
        return self.compile(g.text(), TOKENS, "--no-fuse=all", *flags, weights=weights)

    def check(self, g, *flags, **inputs):
        for port in g.inputs:
            inputs.setdefault(port.name, self.normal(TOKENS, *port.shape[1:]))
        self.build(g, *flags).check(inputs, [1], F32_TOLERANCE)

    def some_invalid_ids(self, slots, size):
        ids = self.rng.integers(-1, size + 1, (TOKENS, slots), np.int32)
        ids[1, :2] = -(2**31), 2**31 - 1
        return ids

    def test_elementwise(self):
        g = Graph()
        x = transposed(g, g.input("x", (T, 6, 5)))
        g.outputs = {op: g.unary(op, x) for op in UNARY}
        positive = g.scale(g.outputs["abs"], 2, 0.5)
        g.outputs |= {op: g.unary(op, positive) for op in ("log", "sqrt")}
        g.outputs["clamp"] = g.clamp(x, -0.5, 1)
        g.outputs["fill"] = g.unary("fill", x, "with 2.5")
        for kind in ("swiglu", "geglu", "geglu_erf", "reglu"):
            g.outputs[kind] = g.glu(kind, x, positive)
        g.outputs["oai"] = g.glu("swiglu_oai", x, positive, "alpha 1.7 limit 1.0")
        g.outputs["limited"] = g.glu("swiglu_clamp", x, positive, "limit 1.0")
        self.check(g)

    def test_special_values(self):
        g = Graph()
        x = g.input("x", (T, len(SPECIAL)))
        ops = ["exp", "log", "sqrt", "tanh", "sigmoid", "softplus", "relu", "ceil"]
        g.outputs = {op: g.unary(op, x) for op in ops}
        inputs = {"x": np.float32([SPECIAL])}
        compiled = self.build(g)
        actual, expected = compiled.run(inputs), compiled.reference(inputs)
        for op in ops:
            with np.errstate(over="ignore"):
                rounded = expected[op].astype(np.float32)
            np.testing.assert_allclose(actual[op], rounded, 2e-5, 1e-37, err_msg=op)

    def test_broadcasting(self):
        g = Graph()
        x = g.input("x", (T, 2, 6, 4))
        tile = g.weight("tile", (3, 2))
        g.outputs = {
            "add": g.binary("add", x, tile),
            "sub": g.call("sub", (g.weight("row", (4,)), x), x.shape),
            "mul": g.binary("mul", x, g.input("scale", (T, 1, 6, 1))),
            "div": g.binary("div", x, g.unary("exp", tile)),
            "repeat": g.convert("repeat", tile, (T, 6, 6)),
        }
        self.check(g)

    def test_rows(self):
        g = Graph()
        x = transposed(g, g.input("x", (T, 33, 3)))
        g.outputs = {
            "soft_max": g.unary("soft_max", x),
            "rms_norm": g.unary("rms_norm", x, "epsilon 0.25"),
            "sum": g.sum_rows(x),
            "max": g.convert("pool_1d max", x, (T, 3, 1)),
        }
        self.check(g)

    def test_argsort_is_stable_and_puts_nan_last(self):
        g = Graph()
        x = g.input("x", (T, 40))
        g.outputs = {o: g.convert(f"argsort {o}", x, x.shape) for o in ("asc", "desc")}
        keys = self.rng.choice(np.float32(SPECIAL), (TOKENS, 40))
        actual = self.build(g).run({"x": keys})
        np.testing.assert_array_equal(actual["asc"], np.argsort(keys, kind="stable"))
        np.testing.assert_array_equal(actual["desc"], np.argsort(-keys, kind="stable"))

    def test_lookups(self):
        g = Graph()
        table, rows = g.input("table", (T, 5, 7)), g.input("rows", (T, 3, 7))
        ids = g.columns(g.input("ids", (T, 4), "i32"), 1, 3)
        g.outputs = {
            "get": g.get_rows(table, ids),
            "one": g.call("get_rows", (g.weight("rows", (5, 7)), ids), rows.shape),
            "set": g.call("set_rows", (table, rows, ids), table.shape),
            "add": g.call("add_id", (rows, g.weight("bias", (5, 7)), ids), rows.shape),
        }
        self.check(g, ids=self.some_invalid_ids(4, 5))

    @each({"scheduled": [], "plain": ["--plain-kernels"]})
    def test_products(self, flags):
        g = Graph()
        x = transposed(g, g.input("x", (T, 1283, 2)))
        ids = g.input("ids", (T, 2), "i32")
        for form, depth in ("f32", 1283), ("bf16", 5), ("q6_k", 1280):
            rows = g.columns(x, 0, depth)
            g.outputs[form] = g.mul_mat(g.weight("dense", (35, depth), form), rows)
            experts = g.weight("experts", (3, 9, depth), form)
            product = g.call("mul_mat_id", (experts, rows, ids), (T, 2, 9))
            g.outputs[f"{form}_id"] = product
        computed = g.unary("tanh", g.weight("computed", (4, 1283)))
        g.outputs["computed"] = g.mul_mat(computed, x)
        self.check(g, *flags, ids=self.some_invalid_ids(2, 3))

    def test_results_that_no_op_writes(self):
        g = Graph()
        x = g.input("x", (T, 3, 5))
        y = g.unary("exp", x)
        flat = g.reshape(transposed(g, y), T, 15)
        g.outputs = {"argument": x, "y": y, "again": y, "flat": flat}
        g.outputs["view_of_view"] = g.columns(transposed(g, x), 1, 2)
        g.outputs["reshaped"] = g.reshape(y, T, 15)
        self.check(g)

    def test_conversion_to_ids_saturates(self):
        source = """func.func @f(%x: tensor<?xf32>) -> tensor<?xi32> {
          %0 = moe.cpy %x : tensor<?xf32> -> tensor<?xi32>
          return %0 : tensor<?xi32>
        }"""
        x = np.float32([1.9, -1.9, 2**31, -(2**31), -1e20, np.nan])
        actual = self.compile(source, 6).run({"arg0": x})["result0"]
        self.assertEqual(actual.tolist(), [1, -1, 2**31 - 1, -(2**31), -(2**31), 0])

    @each(["qwen35moe", "gpt-oss", "llama4"])
    def test_fused_ops_in_plain_kernels(self, family):
        model = FAMILIES[family]
        compiled = self.compile(model, 9, "--plain-kernels")
        compiled.check({"x": self.normal(9, model.hidden)}, tolerance=F32_TOLERANCE)

    @each({"f16": ("f16", 10), "bf16": ("bf16", 7)})
    def test_16_bit_activations(self, case):
        name, fraction_bits = case
        model = MoeModel().write(self.new_path(".gguf"))
        # Both types hold these exactly.
        inputs = {"x": np.round(self.normal(5, 256) * 16) / 16}
        wide = self.compile(model, 5).run(inputs)["y"]
        narrow = self.compile(model, 5, f"--activations={name}").run(inputs)["y"]
        fraction, exponent = np.frexp(wide)
        steps = 2.0 ** (fraction_bits + 1)
        rounded = np.ldexp(np.rint(fraction * steps) / steps, exponent)
        np.testing.assert_allclose(narrow, rounded, rtol=0, atol=2.0**-24)
