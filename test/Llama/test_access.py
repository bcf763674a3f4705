"""Repacked experts read and change through ggml's API as the loaded ones do."""

from llama_case import LlamaTest, tiny

from moec_testing.testcase import each

WAYS = ["plain", "rows", "list", "copy", "async", "async-rows"]
START = ["load-mode=none", "find-experts", "prompt=8"]


class Access(LlamaTest):
    def run_both(self, steps):
        model = self.write(tiny("llama"))
        ours, stock = self.plugged(model, steps), self.stock(model, steps)
        self.assertIn("took layers 0-1", ours.log)
        self.assertEqual(ours.numbers, stock.numbers)
        return ours

    def test_reading(self):
        ours = self.run_both([*START, *(f"read={way}" for way in WAYS), "prompt=8"])
        self.assertEqual(len(set(ours.numbers)), 1)
        self.assertNotIn("to ggml", ours.log)

    @each([*WAYS, "fill"])
    def test_writing(self, way):
        steps = [*START, "read=plain", f"zero={way}", "read=plain", "prompt=8"]
        ours = self.run_both(steps)
        self.assertNotEqual(*ours.numbers)
        self.assertRegex(ours.log, "layer 0 (to ggml|as loaded): the weights no longer")

    def test_clearing(self):
        ours = self.run_both([*START, "read=plain", "zero=clear", "read=plain"])
        self.assertNotEqual(*ours.numbers)
