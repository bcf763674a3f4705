"""The tools take what users commonly type."""

import re

import numpy as np

from moec_testing.execution import ExecutionTest
from moec_testing.models import MoeModel

MODEL = MoeModel(hidden=64, width=32)


class Habits(ExecutionTest):
    def model(self, name="model.gguf"):
        return MODEL.write(self.folder / name)

    def test_every_tool_has_a_version(self):
        number = self.compile(MODEL, 1).inspect()["producer"].split()[1]
        for name in (
            "bench",
            "compile",
            "import",
            "inspect",
            "opt",
            "ref",
            "run",
            "tune",
        ):
            printed = self.tool(f"moe-{name}", "--version")
            self.assertEqual(printed, f"moe-{name} (moec) {number}\n")

    def test_a_name_with_an_at_sign_is_a_file(self):
        self.model("@m.gguf")
        for name in ("m.gguf", "m.mlir"):
            (self.folder / name).write_text("--no-such-option")
        self.tool("moe-import", "@m.gguf", "-o", "@m.mlir")
        self.assertIn("moe.route", self.tool("moe-opt", "@m.mlir", "--moe-fuse"))

    def test_sizes_have_units(self):
        flags = ["moe-compile", self.model(), "--target=cpu", "--emit=plan"]
        sizes = {"100": 100, "0.25K": 256, "0.5 KiB": 512, "0.3kB": 300, "0.0001M": 104}
        for text, size in sizes.items():
            self.assert_refuses(
                f"limit of {size} bytes", *flags, "--workspace-limit", text
            )
        for text in ("", "M", "-1", "1.5", "1,5G", "64Q", "0x10"):
            message = f"'{re.escape(text)}' is not a size"
            self.assert_refuses(message, *flags, f"--workspace-limit={text}")
        self.assert_refuses("is more than", *flags, "--workspace-limit=8388608T")

    def test_only_an_artifact_needs_an_output(self):
        flags = ["moe-compile", self.model(), "--target=cpu", "--max-tokens=1"]
        self.assertIn("plan.program", self.tool(*flags, "--emit=plan"))
        self.assert_refuses("give -o FILE", *flags)

    def test_moe_opt_points_to_moe_import(self):
        (self.folder / "config.json").write_text("{}")
        for model in (self.model(), self.model("sha256-0"), self.folder):
            self.assert_refuses("is a model.*moe-import", "moe-opt", model)

    def test_a_bad_plugin_or_pass_is_an_error(self):
        flags = [self.save_ir(self.tool("moe-import", self.model())), "-o=out"]
        for tool in ("moe-opt", "moe-compile"):
            plugin = "--load-pass-plugin=missing.so"
            self.assert_refuses("missing.so|takes no plug-ins", tool, *flags, plugin)
        passes = "--before-fusion=unheard-of"
        self.assert_refuses("no pass 'unheard-of'", "moe-compile", *flags, passes)

    def test_one_token_may_be_a_vector(self):
        compiled, x = self.compile(MODEL, 4), self.normal(64)
        for run in (compiled.run, compiled.reference):
            np.testing.assert_array_equal(run({"x": x})["y"], run({"x": x[None]})["y"])

    def test_a_long_batch_is_refused_unread(self):
        # The file is sparse. Its values would take a terabyte.
        x = self.new_path(".npy")
        np.lib.format.open_memmap(x, "w+", np.float32, (2**32, 64))
        flags = [self.compile(MODEL, 4).path, "--input", x, "--output=y.npy"]
        self.assert_refuses(f"too many tokens: {2**32}.* is 4", "moe-run", *flags)
