"""A slot whose id is invalid adds zero whatever its weight, however the graph
spells the weighting, and however much of it fuses."""

import functools
from dataclasses import replace

import numpy as np

from moec_testing.execution import FEW_KERNELS, ExecutionTest, take
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.graph import Graph, T
from moec_testing.testcase import each

EXPERTS, USED, WIDTH = 4, 3, 32
# No token uses expert 0, which kernels may read in place of an invalid one.
IDS = np.array([[-1, 2, 3], [1, 4, 1], [-1, -1, 4], [2**31 - 1, 3, -(2**31)]], np.int32)

SPELLINGS = {
    "weighs after": "all",
    "weighs before": "all",
    "weighs between": "epilogue,combine",
    "weighs each slot": "all",
    "divides": "epilogue",
    "scales and biases": "matmul",
    "normalises": "matmul",
    "gates with a sigmoid": "all",
    "slots are an output": "combine",
}
"""Each spelling, and the fusions to switch off for it."""


def build(spelling):
    g = Graph()
    rows = g.reshape(g.input("x", (T, WIDTH)), T, 1, WIDTH)
    ids = g.input("ids", (T, USED), "i32")
    weights = g.reshape(g.input("route_weights", (T, USED)), T, USED, 1)

    def project(x):
        matrix = g.weight("matrix", (EXPERTS, WIDTH, WIDTH))
        y = g.call("mul_mat_id", (matrix, x, ids), (T, USED, WIDTH))
        if spelling != "scales and biases":
            return y
        table = g.convert("repeat", g.weight("table", (EXPERTS, 1)), (T, EXPERTS, 1))
        y = g.binary("mul", y, g.get_rows(table, ids))
        return g.call("add_id", (y, g.weight("table", (EXPERTS, WIDTH)), ids), y.shape)

    if spelling == "weighs before":
        rows = g.binary("mul", g.convert("repeat", rows, (T, USED, WIDTH)), weights)
    activation = "sigmoid" if spelling == "gates with a sigmoid" else "silu"
    hidden = g.unary(activation, project(rows))
    if spelling == "weighs between":
        hidden = g.binary("mul", hidden, weights)
    slots = project(hidden)
    if spelling == "normalises":
        slots = g.unary("rms_norm", slots, "epsilon 1.0e-6")
    if spelling == "slots are an output":
        g.outputs["slots"] = slots

    if spelling == "weighs each slot":

        def view(value, slot):
            per_token, per_slot, _ = value.strides
            return g.view(value, (T, value.shape[2]), slot * per_slot, (per_token, 4))

        terms = [g.binary("mul", view(slots, j), view(weights, j)) for j in range(USED)]
        g.outputs["y"] = functools.reduce(functools.partial(g.binary, "add"), terms)
        return g
    if spelling not in ("weighs before", "weighs between"):
        slots = g.binary("div" if spelling == "divides" else "mul", slots, weights)
    g.outputs["y"] = g.sum_slots(slots)
    return g


class EmptySlots(ExecutionTest):
    def write_weights(self, graph):
        tensors = {}
        for name, value in graph.weights.items():
            values = self.normal(*value.shape) / 4
            if name.startswith("table"):
                values[0] = np.nan
            tensors[name] = Tensor.of(values)
        return write_gguf(self.new_path(".gguf"), {}, tensors)

    @each(list(SPELLINGS))
    def test_weight_does_not_matter(self, spelling):
        graph = build(spelling)
        weights, source = self.write_weights(graph), self.save_ir(graph.text())
        clean = {
            "x": self.normal(len(IDS), WIDTH),
            "ids": IDS,
            "route_weights": self.rng.uniform(0.5, 1, IDS.shape).astype(np.float32),
        }
        spoiled = clean | {"route_weights": clean["route_weights"].copy()}
        is_invalid = (IDS < 0) | (IDS >= EXPERTS)
        spoiled["route_weights"][is_invalid] = [
            np.nan,
            np.inf,
            -np.inf,
            0,
            *[np.nan] * 3,
        ]

        fused = self.save_ir(self.tool("moe-compile", source, "--emit=fused"))
        undo = ["--before-fusion=moe-decompose", "--no-fuse=all", "--emit=fused"]
        decomposed = self.save_ir(self.tool("moe-compile", fused, *undo))
        off = f"--no-fuse={SPELLINGS[spelling]}"
        programs = [
            self.compile(path, len(IDS), *FEW_KERNELS, *flags, weights=weights)
            for path, flags in [
                (fused, []),
                (source, [off]),
                (decomposed, ["--no-fuse=all"]),
            ]
        ]
        expected = replace(programs[0], source=source).reference(clean)["y"]
        self.assertEqual(expected.any(axis=1).tolist(), [True, True, False, True])
        for program in programs:
            self.assert_close(program.reference(spoiled)["y"], expected, 1e-9)
            for rows in (slice(1), slice(None)):
                actual = program.run(take(spoiled, rows))["y"]
                self.assert_close(actual, expected[rows], 2e-2)

    def test_weight_of_a_valid_id_does_matter(self):
        graph = build("weighs after")
        inputs = {
            "x": self.normal(1, WIDTH),
            "ids": IDS[:1],
            "route_weights": np.array([[1, np.nan, 1]], np.float32),
        }
        weights = self.write_weights(graph)
        program = self.compile(graph.text(), 1, "--no-fuse=all", weights=weights)
        self.assertTrue(np.isnan(program.run(inputs)["y"]).all())
        self.assertTrue(np.isnan(program.reference(inputs)["y"]).all())
