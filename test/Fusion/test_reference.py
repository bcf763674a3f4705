"""The reference interpreter against numpy, where the models' tests do not reach."""

import math

import numpy as np

from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.graph import Graph, T
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

UNARY = {
    "abs": np.abs,
    "ceil": np.ceil,
    "exp": np.exp,
    "gelu_erf": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "softplus": lambda x: np.logaddexp(0, x),
}

# The epilogue gives infinity for a zero accumulator, and an invalid id must
# still give zero.
RECIPROCAL = """
!rows = tensor<?x3x2xf32>
func.func @f(%x: !rows, %ids: tensor<?x3xi32>) -> !rows {
  %w = moe.weight "w" : tensor<2x2x2xf32>
  %groups = moe.sort %ids experts 2 from 5 : tensor<?x3xi32>
  %y = moe.grouped_matmul %x, [%w] rows [0] by %groups
      : (!rows, tensor<2x2x2xf32>, !moe.groups) -> !rows {
  ^bb0(%sum: f32):
    %one = moe.fill %sum with 1.0 : f32
    %0 = moe.div %one, %sum : f32
    moe.yield %0
  }
  return %y : !rows
}
"""


class Reference(ToolTest):
    def run_graph(self, build, x):
        graph = Graph()
        graph.outputs["y"] = build(graph, graph.input("x", (T, *x.shape[1:])))
        source = self.save_ir(graph.text())
        return self.evaluate("moe-ref", [source], {"x": x}, ["y"])["y"]

    @each(list(UNARY))
    def test_unary(self, op):
        x = self.rng.standard_normal((3, 5))
        actual = self.run_graph(lambda g, value: g.unary(op, value), x)
        np.testing.assert_allclose(actual, UNARY[op](x), 1e-12)

    def test_argsort_is_stable_with_nan_last(self):
        x = np.array([[np.nan, 1, -np.inf, 1, 2, np.nan]])
        for order, ids in {
            "desc": [4, 1, 3, 2, 0, 5],
            "asc": [2, 1, 3, 4, 0, 5],
        }.items():
            actual = self.run_graph(lambda g, v, o=order: g.top_k(v, 6, o), x)
            self.assertEqual(actual.tolist(), [ids])

    def test_repeat_tiles_and_view_transposes(self):
        def build(g, value):
            tiled = g.convert("repeat", value, (T, 4, 3))
            return g.view(tiled, (T, 3, 4), 0, (48, 4, 12))

        x = self.normal(2, 2, 3)
        expected = np.tile(x, (1, 2, 1)).swapaxes(1, 2)
        np.testing.assert_array_equal(self.run_graph(build, x), expected)

    def test_invalid_rows_are_zero_fused_and_decomposed(self):
        matrices = Tensor.of([np.eye(2), 2 * np.eye(2)])
        weights = write_gguf(self.new_path(".gguf"), {}, {"w": matrices})
        inputs = {"arg0": np.full((1, 3, 2), 2.0), "arg1": np.array([[6, 1, 5]])}
        fused = self.save_ir(RECIPROCAL)
        for source in (
            fused,
            self.save_ir(self.tool("moe-opt", fused, "--moe-decompose")),
        ):
            arguments = [source, "--weights", weights]
            actual = self.evaluate("moe-ref", arguments, inputs, ["result0"])["result0"]
            self.assertEqual(actual.tolist(), [[[0.25, 0.25], [0, 0], [0.5, 0.5]]])

    def test_combine_passes_over_invalid_ids(self):
        model = MoeModel(hidden=32, width=32).write(self.new_path(".gguf"))
        graph = self.save_ir(self.tool("moe-import", model, "--routing=external"))
        fused = self.save_ir(self.tool("moe-opt", graph, "--moe-fuse"))
        inputs = {"x": self.normal(1, 32), "ids": np.array([[-1, 3]])}
        actual, expected = (
            self.evaluate(
                "moe-ref",
                [source, "--weights", model],
                inputs | {"route_weights": np.array([[weight, 0.5]])},
                ["y"],
            )["y"]
            for source, weight in ((fused, np.nan), (graph, 1.0))
        )
        self.assert_close(actual, expected, 1e-12)

    def test_refusals(self):
        model = MoeModel(hidden=32, width=32).write(self.new_path(".gguf"))
        other = MoeModel(hidden=32, width=64, layers=2).write(self.new_path(".gguf"))
        graph = self.save_ir(self.tool("moe-import", model))
        x = f"--input={self.save(self.normal(2, 32))}"
        routing = [f"--ids={self.save([[0, 1]])}", "--routing=external"]
        routing += [f"--route-weights={self.save(self.normal(2, 2))}"]
        for message, arguments in {
            "give its model with --weights": [graph, x],
            r"as q8_0 \[8, 32, 32\].* as q8_0 \[8, 64, 32\]": [
                graph,
                x,
                "--weights",
                other,
            ],
            "choose one with --layer": [other, x],
            "the input 'x' is missing": [model],
            "there is no input 'z'": [model, "--input=z=z.npy"],
            "'x' is given twice": [model, x, x],
            r"'ids' must be \[2, 2\], but it is \[1, 2\]": [model, x, *routing],
        }.items():
            self.assert_refuses(message, "moe-ref", *arguments, "--output=y.npy")
