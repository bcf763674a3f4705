"""The room that the plug-in sets aside is what the GPU's layout takes."""

import re
from pathlib import Path

from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

SOURCE = Path(__file__).parents[2] / "integrations/llama.cpp/Types.cpp"
TYPES = re.findall(r'\{"(\w+)", (\d+)\}', SOURCE.read_text())
assert TYPES


class Types(ToolTest):
    @each({name: (name.lower(), int(size)) for name, size in TYPES})
    def test_packed_size(self, case):
        name, bytes_of_256 = case
        model = MoeModel(weights=name).write(self.new_path(".gguf"))
        flags = ["--target=sm_90a", "--max-tokens=1", "--emit=plan", "-o", "-"]
        plan = self.tool("moe-compile", model, *flags)
        sizes = re.findall(r"_exps.*slab_bytes = (\d+)", plan)
        self.assertEqual(len(sizes), 3)
        self.assertLessEqual(max(map(int, sizes)), 256 * bytes_of_256)
