"""Each program first runs beside ggml, and the cache keeps the verdict."""

import os
import re

from llama_case import ARCHITECTURES, USUAL, GpuTest, LlamaTest, tiny, tiny_q4_k

from moec_testing import settings
from moec_testing.testcase import each

SAMPLE = ["gpt-oss", "deepseek2", "llama4", "gemma4"]
# It compiles another activation than the graph's.
WRONG = 'sed -i s/swiglu/reglu/ "$1"; exec "$REAL" "$@"'
SLOW = 'exec "$REAL" "$@" --plain-kernels'


class Trial:
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        self.environment |= {"MOE_NO_TRIAL": "0", "MOE_LOG": str(self.log)}

    def use_compiler(self, script):
        self.cache = self.folder / "cache"
        self.environment["MOE_CACHE"] = str(self.cache)
        self.environment["MOE_COMPILER"] = self.write_compiler(script)

    def verdicts(self):
        return re.findall("tried on .*?: (.*)", self.log.read_text())


class Resident(Trial, LlamaTest):
    @each(ARCHITECTURES if settings.full_matrices() else SAMPLE)
    def test_the_results_agree(self, architecture):
        self.compare(tiny(architecture))
        self.assertTrue(self.verdicts())
        for verdict in self.verdicts():
            self.assertRegex(verdict, r"x ggml's speed at 1 token, and .*x at \d+")

    def test_experts_that_ggml_repacks(self):
        self.compare(tiny_q4_k(), options=["load-mode=none"])
        self.assertRegex(
            " ".join(self.verdicts()), "speed at 1 token.*speed at 1 token"
        )

    def test_a_wrong_kernel_is_left_and_remembered(self):
        self.use_compiler(WRONG)
        model = self.write(tiny("llama"))
        first = self.assert_is_stock(model, "moec disagrees with ggml in")
        (path,) = self.cache.glob("*.trial")
        self.assertIn(f"delete {path}", first.log)
        path.write_text("as it was remembered\n")
        self.assert_is_stock(model, "as it was remembered")
        path.write_text("")
        self.assert_is_stock(model, "moec disagrees with ggml in")
        self.assertIn("took", self.plugged(model, MOE_NO_TRIAL="1").log)

    def test_a_slow_kernel_is_left(self):
        """Plain kernels take tens of times as long. That holds on one core: on a
        busy machine, more of ggml's threads would mostly wait for each other."""
        cores = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, {max(cores)})
        self.use_compiler(SLOW)
        steps = ["repack=0", *USUAL]
        self.assert_is_stock(self.write(tiny_q4_k()), "moec is slower: 0", steps)

    def test_another_artifact_is_tried_anew(self):
        self.use_compiler(WRONG)
        model = self.write(tiny("llama"))
        self.plugged(model)
        for artifact in self.cache.glob("*.moe"):
            artifact.unlink()
        self.use_compiler('exec "$REAL" "$@"')
        self.assertNotIn("disagrees", self.plugged(model).log)


class InHostMemory(Trial, GpuTest):
    STEPS = ("on-cpu=_exps", "batch=16", "warm-up", "prompt=20", "generate=2")

    def test_the_results_agree(self):
        run = self.compare(tiny("gpt-oss"), self.STEPS[1:], self.STEPS[:1])
        self.assertEqual(set(self.verdicts()), {"passed: the results agree"})
        self.assertIn("CUDA0: took layers 0-1", run.log)
        self.assertEqual(re.findall(r"keeps (\d+) experts", run.log), ["16"])

    def test_a_card_with_no_room_to_try(self):
        self.use_compiler('exec "$REAL" "$@"')
        if settings.target() != "cpu":
            self.skipTest("ggml-cuda itself needs more room")
        steps = [*self.STEPS[:2], "load", "fill-gpu=100", "generate=2"]
        run = self.plugged(self.write(tiny("llama")), steps)
        self.assertRegex(run.log, "CUDA0: left layers 0-1 to ggml: .*no room to try")
        self.assertFalse(list(self.cache.glob("sm_*.trial")))

    def test_a_wrong_kernel_is_left(self):
        self.use_compiler(WRONG)
        self.assert_is_stock(self.write(tiny("llama")), "disagrees", self.STEPS)
