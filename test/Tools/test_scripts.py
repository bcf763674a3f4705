"""The benchmark beside ggml, and the scripts that the README names."""

import json
import os
import subprocess
import sys
from pathlib import Path

from moec_testing.settings import tool
from moec_testing.testcase import ToolTest

CHECKOUT = Path(__file__).resolve().parents[2]


def script(path, *arguments, text=""):
    command = [sys.executable, CHECKOUT / path, *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True)


class Compare(ToolTest):
    def compare(self, *flags):
        options = ["--tools", tool("."), "--target=cpu", "--types=q8_0", "--tokens=16"]
        return script("bench/compare.py", *options, *flags)

    def test_checks_both_sides(self):
        library = os.environ.get("MOE_GGML_LIBRARY")
        if not library:
            self.skipTest("ggml is missing: configure with MOE_LLAMA_ROOT")
        report = self.folder / "report.json"
        flags = ["--ggml", Path(library).parent, "--shapes=1024x128x2x512"]
        done = self.compare(*flags, "--routing=skewed", "--json", report)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        (cell,) = json.loads(report.read_text())["cells"]
        for side in ("moec", "ggml"):
            self.assertTrue(0 < cell["sides"][side]["error"] < 3e-2, cell)
            self.assertGreater(cell["sides"][side]["us"], 0)

    def test_compiles_a_full_layer_without_ggml(self):
        done = self.compare("--shapes=qwen3-30b-a3b", "--compile-to", self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        artifact = self.folder / "qwen3-30b-a3b-q8_0-16.moe"
        facts = json.loads(self.tool("moe-inspect", artifact, "--json"))
        self.assertEqual(facts["weights"][-1]["shape"], [128, 2048, 768])

    def test_compiles_one_slot_of_a_checkpoints_type(self):
        flags = ["--shapes=128x4x1x128", "--types=e4m3_g128"]
        done = self.compare(*flags, "--compile-to", self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_names_what_is_wrong(self):
        for message, flag in {
            "bad shape '64x4x8x64'": "--shapes=64x4x8x64",
            "not whole q8_0 blocks": "--shapes=48x4x2x64",
            "has no libggml-base.so": f"--ggml={self.folder}",
            "has no vllm/model_executor": f"--vllm={self.folder}",
        }.items():
            done = self.compare(flag)
            self.assertEqual(done.returncode, 1)
            self.assertIn(message, done.stderr)


class TryModel(ToolTest):
    def test_prints_error_and_speed(self):
        done = script("scripts/try_model.py")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"(?s)error against float64: \d.*512 +uniform")

    def test_passes_on_the_compilers_message(self):
        done = script("scripts/try_model.py", self.save([0]))
        self.assertEqual(done.returncode, 1)
        self.assertIn("GGUF", done.stderr)
        self.assertNotIn("Traceback", done.stderr)


class CountTests(ToolTest):
    def count(self, *lines):
        done = script("scripts/count_tests.py", text="\n".join(lines) + "\n")
        return done.stdout.splitlines()[-1], done.returncode

    def test_adds_up_the_suites(self):
        counted = self.count(
            "1: [  PASSED  ] 4 tests.",
            "1: [  SKIPPED ] 6 tests, listed below:",
            "1: [  SKIPPED ] Layer/Compiled.One/sm_90a",
            "1/3 Test #1: google ...........   Passed    1.20 sec",
            "2:   Unsupported:  1 (2.50%)",
            "2:   Passed     : 39 (97.50%)",
            "2/3 Test #2: lit ..............   Passed    9.00 sec",
            "3: 20 skipped, 7 deselected in 0.21s",
            "3/3 Test #3: execution-gpu ....   Passed   0.30 sec",
        )
        self.assertEqual(counted, ("43 passed, 0 failed, 27 skipped", 0))

    def test_counts_a_crash_as_a_failure(self):
        counted = self.count(
            "1: 1 failed, 5 passed, 1 error, 9 subtests passed in 63.02s (0:01:03)",
            " 1/12 Test  #1: import .........***Failed    3.00 sec",
            " 2/12 Test  #2: google .........***Exception: SegFault  0.10 sec",
        )
        self.assertEqual(counted, ("5 passed, 3 failed, 0 skipped", 1))

    def test_fails_if_nothing_ran(self):
        self.assertEqual(self.count(), ("0 passed, 0 failed, 0 skipped", 1))
