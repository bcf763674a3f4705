"""What weights take on a device. --full tries each type on every kind of atom."""

import itertools
import json
from dataclasses import replace

from moec_testing import settings
from moec_testing.families import FAMILIES
from moec_testing.formats import FORMATS
from moec_testing.testcase import ToolTest, each

TARGETS = ["gfx906", "sm_90a", "gfx1100", "sm_75", "gfx942", "sm_86", "gfx1201"]
PAIRS = (
    itertools.product(FORMATS, TARGETS)
    if settings.full_matrices()
    else zip(FORMATS, itertools.cycle(TARGETS))
)
MODEL = replace(
    FAMILIES["qwen35moe"], hidden=512, width=512, shared_width=256, experts=8
)


class ExpertBytes(ToolTest):
    def growth(self, model, target):
        path = model.write(self.new_path(".gguf"))
        flags = [f"--target={target}", "--max-tokens=1", "--routing=external"]
        self.environment["MOE_PTXAS"] = ""
        self.tool("moe-compile", path, *flags, "-o", "model.moe")
        facts = json.loads(self.tool("moe-inspect", "model.moe", "--json"))
        form = FORMATS[model.weights]
        elements = 3 * model.experts * model.hidden * model.width
        return facts["expert_bytes"] / (elements // form.block_size * form.block_bytes)

    @each({f"{name} on {target}": (name, target) for name, target in PAIRS})
    def test_no_type_grows(self, case):
        weights, target = case
        growth = self.growth(replace(MODEL, weights=weights), target)
        self.assertTrue(1 <= growth <= 1.02, growth)

    def test_padding_counts(self):
        model = replace(MODEL, weights="q8_0", width=64)
        self.assertEqual(self.growth(model, "sm_80"), 2)

    def test_weights_that_are_read_in_place_count(self):
        self.assertEqual(self.growth(replace(MODEL, weights="iq2_xs"), "cpu-avx2"), 1)
