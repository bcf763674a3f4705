"""The weighted sum of slots has the bits of the unfused graph, fused or not."""

import functools
from dataclasses import dataclass

import numpy as np

from moec_testing.execution import ExecutionTest
from moec_testing.graph import Graph, T
from moec_testing.testcase import each


@dataclass(frozen=True)
class Reduction:
    width: int = 63
    slots: int = 4
    tokens: int = 17
    scaled: bool = False
    swapped: bool = False
    residual: bool = False
    summed: tuple[int, ...] = ()
    """The slots that are added, if not each once."""
    shift: int = 0
    """Moves the first view by this many elements."""
    keeps_product: bool = False

    @property
    def factors(self):
        return ["scales", "weights"] if self.scaled else ["weights"]

    @property
    def starts(self):
        starts = [slot * self.width for slot in self.summed or range(self.slots)]
        return [starts[0] + self.shift, *starts[1:]]

    def graph(self):
        rows = f"tensor<?x{self.slots}x{self.width}xf32>"
        factor, row = f"tensor<?x{self.slots}x1xf32>", f"tensor<?x{self.width}xf32>"
        ports = {"experts": rows, **dict.fromkeys(self.factors, factor)}
        body = []

        def emit(text):
            body.append(f"%v{len(body)} = {text}")
            return f"%v{len(body) - 1}"

        def binary(op, result, *operands):
            values, types = zip(*operands[:: -1 if self.swapped else 1], strict=True)
            return emit(f"{op} {', '.join(values)} : ({', '.join(types)}) -> {result}")

        product = "%experts"
        for name in self.factors:
            product = binary("moe.mul", rows, (product, rows), (f"%{name}", factor))
        strides = f"strides [{4 * self.slots * self.width}, 4] : {rows} -> {row}"
        terms = [
            emit(f"moe.view {product} offset {4 * at} {strides}") for at in self.starts
        ]
        if self.residual:
            ports["residual"] = row
            terms.append("%residual")
        total = functools.reduce(
            lambda a, b: binary("moe.add", row, (a, row), (b, row)), terms
        )

        results = {total: row, **({product: rows} if self.keeps_product else {})}
        arguments = (f'%{n}: {kind} {{moe.name = "{n}"}}' for n, kind in ports.items())
        types = ", ".join(results.values())
        header = f"func.func @sum({', '.join(arguments)}) -> ({types}) {{"
        return "\n".join([header, *body, f"return {', '.join(results)} : {types}", "}"])


FUSED = {
    "63, 2, 17": Reduction(63, 2, 17),
    "2048, 8, 128": Reduction(2048, 8, 128),
    "63, 12, 33": Reduction(63, 12, 33, scaled=True),
    "2048, 15, 40": Reduction(2048, 15, 40, swapped=True),
    "2048, 16, 32": Reduction(2048, 16, 32, scaled=True, residual=True),
    "one slot": Reduction(5, 1, 3),
    "64 slots": Reduction(130, 64, 9, scaled=True, swapped=True),
}
IRREGULAR = {
    "missing slot": Reduction(summed=(0, 1, 3)),
    "repeated slot": Reduction(summed=(0, 1, 1, 3)),
    "slots out of order": Reduction(summed=(3, 2, 0, 1)),
    "view across two slots": Reduction(shift=1),
    "product is an output": Reduction(keeps_product=True),
}


class Reductions(ExecutionTest):
    def check_bits(self, case, *flags):
        inputs = {"experts": self.normal(case.tokens, case.slots, case.width)}
        product = inputs["experts"]
        for name in case.factors:
            inputs[name] = self.normal(case.tokens, case.slots, 1)
            product = product * inputs[name]
        flat = product.reshape(case.tokens, -1)
        terms = [flat[:, at : at + case.width] for at in case.starts]
        if case.residual:
            inputs["residual"] = self.normal(case.tokens, case.width)
            terms.append(inputs["residual"])

        compiled = self.compile(case.graph(), case.tokens, *flags)
        outputs = compiled.run(inputs)
        self.assert_same_bits(outputs["result0"], functools.reduce(np.add, terms))
        if case.keeps_product:
            self.assert_same_bits(outputs["result1"], product)
        return compiled

    @each(FUSED)
    def test_one_launch(self, case):
        self.assertEqual(len(self.check_bits(case).inspect()["launches"]), 1)

    @each(["63, 2, 17", "63, 12, 33", "2048, 16, 32"])
    def test_unfused(self, name):
        compiled = self.check_bits(FUSED[name], "--no-fuse=all")
        self.assertGreaterEqual(len(compiled.inspect()["launches"]), FUSED[name].slots)

    @each([1, 2, 3, 4])
    def test_every_slot_count(self, first):
        """From 1 to 64, with ops and operands in a random order."""
        graph, inputs, expected = Graph(self.rng), {}, {}
        for slots in range(first, 65, 4):
            width = int(self.rng.integers(1, 20))
            rows = graph.input(f"rows{slots}", (T, slots, width))
            factor = graph.input(f"factor{slots}", (T, slots, 1))
            graph.outputs[f"y{slots}"] = graph.sum_slots(
                graph.binary("mul", rows, factor)
            )
            inputs[rows.name] = self.normal(3, slots, width)
            inputs[factor.name] = self.normal(3, slots, 1)
            product = inputs[rows.name] * inputs[factor.name]
            expected[f"y{slots}"] = functools.reduce(np.add, product.swapaxes(0, 1))

        compiled = self.compile(graph.text(), 3)
        self.assertEqual(len(compiled.inspect()["launches"]), len(expected))
        for name, actual in compiled.run(inputs).items():
            self.assert_same_bits(actual, expected[name])

    @each(IRREGULAR)
    def test_irregular(self, case):
        self.check_bits(case)
