"""bench/cpu.py, at a size that says nothing about speed."""

import os
import subprocess
import sys
from pathlib import Path

from moec_testing.testcase import ToolTest

SCRIPT = Path(__file__).resolve().parents[2] / "bench/cpu.py"


class Benchmark(ToolTest):
    def run_script(self, *arguments):
        command = [sys.executable, SCRIPT, *arguments, "--shape=256x8x2x256"]
        return subprocess.run(command, capture_output=True, text=True)

    def test_error_is_within_a_quarter_more_than_ggmls(self):
        library = os.environ.get("MOE_GGML_LIBRARY")
        if not library:
            self.skipTest("ggml is missing: configure with MOE_LLAMA_ROOT")
        flags = ["--types", "q4_k", "q8_0", "--tokens=16", "--rounds=1", "--threads=1"]
        done = self.run_script(Path(library).parent, *flags)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        rows = [line.split("|") for line in done.stdout.splitlines()[-2:]]
        for *_, error, peers, _ in rows:
            self.assertTrue(0 < float(error) <= 1.25 * float(peers), done.stdout)

    def test_says_that_a_folder_has_no_ggml(self):
        done = self.run_script(self.folder, "--types=q8_0")
        self.assertEqual(done.returncode, 1)
        self.assertIn("has no libggml-base.so", done.stderr)
