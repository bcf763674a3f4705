"""What a header claims, and how large the weights are, cost nothing to read."""

import math
import shutil
import struct
import subprocess

from moec_testing import settings
from moec_testing.checkpoints import Checkpoint
from moec_testing.safetensors_writer import join_safetensors
from moec_testing.testcase import ToolTest, each

HUGE = 2**60


class Resources(ToolTest):
    def setUp(self):
        super().setUp()
        if not shutil.which("prlimit"):
            self.skipTest("prlimit is not installed")
        self.model = Checkpoint(hidden=32, width=32).write(self.new_path(""))
        if self.import_within_limits("--version").returncode != 0:
            self.skipTest("this build, perhaps a sanitizer's, cannot start in 64 MiB")

    def import_within_limits(self, *arguments):
        """The limit on data does not count a file that is mapped."""
        command = ["prlimit", f"--data={64 << 20}", "--cpu=2", "--core=0"]
        command += [settings.tool("moe-import"), *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    def assert_refused(self, path, message):
        done = self.import_within_limits(path)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(message, done.stderr)

    @each({"tensors": (HUGE, 0), "keys": (0, HUGE), "2^32 tensors": (2**32, 0)})
    def test_gguf_counts(self, counts):
        file = self.new_path(".gguf")
        file.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, *counts) + bytes(4096))
        self.assert_refused(file, "{} tensors and {} metadata keys".format(*counts))

    @each({"2^60": (HUGE, 4096), "1 GiB that is there": (2**30, 2**30 + 8)})
    def test_safetensors_header(self, case):
        claimed, size = case
        with (self.model / "model.safetensors").open("wb") as file:
            file.write(struct.pack("<Q", claimed) + b'{"')
            file.truncate(size)
        self.assert_refused(self.model, str(claimed))

    def test_no_data_is_read(self):
        """Reading these 192 GiB, which are a hole, would pass the limit."""
        hidden, experts, width = 2**14, 2**8, 2**13
        model = Checkpoint(model_type="mixtral", hidden=1, width=1)
        model.config.update(
            hidden_size=hidden, num_local_experts=experts, intermediate_size=width
        )
        folder = model.write(self.new_path(""))
        header, end = {}, 0
        for name, shape in {
            "gate.weight": (experts, hidden),
            "experts.gate_up_proj": (experts, 2 * width, hidden),
            "experts.down_proj": (experts, hidden, width),
        }.items():
            offsets = [end, end := end + 2 * math.prod(shape)]
            entry = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
            header[f"model.layers.0.mlp.{name}"] = entry
        with (folder / "model.safetensors").open("wb") as file:
            file.truncate(file.write(join_safetensors(header, b"")) + end)
        done = self.import_within_limits(folder)
        self.assertIn("tensor<256x16384x16384xbf16>", done.stdout, done.stderr)
