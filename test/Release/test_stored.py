"""What users stored with moec 0.1.0 opens whole, and gives that release's answers."""

import json
import re
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
from release import CPU_ARTIFACTS, GPU_ARTIFACTS, GRAPHS, INPUTS, SCHEDULE

from moec_testing import executor, settings
from moec_testing.execution import FLOAT_TOLERANCE, QUANTIZED_TOLERANCE
from moec_testing.testcase import ToolTest, each

# The same code rounds the same way, so this is far below another kernel's error.
SAME_CODE = 1e-6
DEEPSEEK = INPUTS / "deepseek.gguf"


class StoredTest(ToolTest):
    def check(self, tool, arguments, batches, tolerance):
        for inputs, expected in batches:
            actual = self.evaluate(tool, arguments, inputs, expected)
            for name, array in expected.items():
                if array.dtype.kind == "i":
                    np.testing.assert_array_equal(actual[name], array, name)
                else:
                    self.assert_close(actual[name], array, tolerance)

    def inspect(self, *arguments):
        return json.loads(self.tool("moe-inspect", *arguments, "--json"))


class Artifacts(StoredTest):
    def assert_holds(self, actual, expected):
        """Equal, but that objects may have gained keys."""
        if isinstance(expected, dict):
            for key, value in expected.items():
                self.assert_holds(actual[key], value)
        elif isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                self.assert_holds(*pair)
        else:
            self.assertEqual(actual, expected)

    @each(CPU_ARTIFACTS | GPU_ARTIFACTS)
    def test_has_the_same_plan(self, stored):
        plan = self.inspect(INPUTS / stored.file, f"--target={stored.target}")
        self.assert_holds(plan, stored.plan())

    @each(CPU_ARTIFACTS)
    def test_runs_on_the_cpu(self, stored):
        flags = Path("/proc/cpuinfo").read_text().split()
        if stored.target == "cpu-avx2" and "avx2" not in flags:
            self.skipTest("this CPU lacks AVX2")
        arguments = [*stored.arguments, "--poison"]
        self.check("moe-run", arguments, stored.batches(), SAME_CODE)

    @each(["sm_80", "gfx1100"])
    def test_runs_in_the_executor(self, target):
        """Nothing is compiled: the executor finds only the release's kernels."""
        executor.attach(self, target)
        with tarfile.open(INPUTS / "kernels.tar.xz") as archive:
            for member in archive:
                path = Path(self.environment["MOE_DUMP_KERNELS"], member.name)
                path.write_bytes(archive.extractfile(member).read())
        stored = GPU_ARTIFACTS[target]
        arguments = [*stored.arguments, "--poison", "--guard-bytes=0"]
        self.check("moe-run", arguments, [stored.arrays()], 1e-4)
        # Short batches take the matvec, and the answers are the GEMM's.
        self.check("moe-run", arguments, stored.batches()[:-1], FLOAT_TOLERANCE)

    def test_runs_on_hopper(self):
        if settings.target() != "sm_90a" or settings.why_no_gpu():
            self.skipTest("this needs a Hopper GPU, and --target=gpu")
        stored = GPU_ARTIFACTS["sm_90a"]
        arguments = [*stored.arguments, "--poison"]
        self.check("moe-run", arguments, stored.batches(), QUANTIZED_TOLERANCE)


class Graphs(StoredTest):
    @each(GRAPHS)
    def test_means_the_same(self, stored):
        self.check("moe-ref", stored.arguments, [stored.arrays()], 1e-9)

    @each(GRAPHS)
    def test_compiles_and_runs(self, stored):
        source, weights = stored.arguments
        self.tool("moe-compile", source, "--target=cpu", "--max-tokens=32", "-o=a.moe")
        is_block = source.name.startswith("imported")
        tolerance = QUANTIZED_TOLERANCE if is_block else 2 * FLOAT_TOLERANCE
        self.check("moe-run", ["a.moe", weights], [stored.arrays()], tolerance)

    @each(sorted(path.name for path in INPUTS.glob("*.mlir")))
    def test_keeps_every_op_and_name(self, name):
        def count(text):
            return Counter(re.findall(r'= moe\.\w+|"[^"]*"', text))

        lost = count((INPUTS / name).read_text())
        lost -= count(self.tool("moe-opt", INPUTS / name))
        self.assertEqual(lost, {})

    def test_a_captured_graph_fuses(self):
        fused = self.tool("moe-opt", INPUTS / "captured.mlir", "--moe-fuse")
        self.assertEqual(fused.count(" times("), 2)
        self.assertNotIn("moe.mul_mat_id", fused)


class TuningTable(StoredTest):
    def compile(self, *flags):
        path = self.new_path(".moe")
        options = ["--target=sm_80", "--max-tokens=19", *flags, "-o", path]
        self.assertEqual(self.diagnostics("moe-compile", DEEPSEEK, *options), "")
        return path

    def test_is_obeyed(self):
        executor.attach(self, "sm_80")
        tuned = self.compile("--tuning", INPUTS / "tuning.json")
        flagged = self.compile(*(f"--{name}={n}" for name, n in SCHEDULE.items()))
        last = SCHEDULE["matvec-tokens"]
        for tokens in (last, last + 1):
            launches = self.inspect(tuned, f"--tokens={tokens}")["launches"]
            has_gemm = any("gemm" in launch["kernel"] for launch in launches)
            self.assertEqual(has_gemm, tokens > last)
            expected = self.inspect(flagged, f"--tokens={tokens}")["launches"]
            self.assertEqual(launches, expected)
        arguments = [tuned, f"--weights={DEEPSEEK}"]
        batches = GPU_ARTIFACTS["sm_90a"].batches()
        self.check("moe-run", arguments, batches, QUANTIZED_TOLERANCE)

    def test_keeps_its_entries_when_another_model_is_tuned(self):
        table = Path(shutil.copy(INPUTS / "tuning.json", self.folder))
        before = json.loads(table.read_text())["entries"]
        flags = ["--target=cpu", "--max-tokens=1", "-o", table]
        self.tool("moe-tune", INPUTS / "gpt-oss.gguf", *flags)
        after = json.loads(table.read_text())["entries"]
        self.assertEqual([entry for entry in after if entry in before], before)
