"""Which layers moec takes, and that it leaves the others whole."""

import os
import subprocess
import sys
import time
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path
from unittest import mock

from vllm_case import VllmTest

import moec
import moec_vllm
from moec_testing.checkpoints import Checkpoint
from moec_testing.testcase import ToolTest, each

MODEL = Checkpoint()


class Switch(ToolTest):
    def register(self, value, version):
        project = Path(__file__).parents[2] / "pyproject.toml"
        groups = tomllib.loads(project.read_text())["project"]["entry-points"]
        hook = EntryPoint("moec", groups["vllm.general_plugins"]["moec"], "").load()
        with (
            mock.patch.dict(os.environ, MOE_VLLM=value),
            mock.patch.object(moec_vllm, "importlib") as importer,
        ):
            importer.import_module.return_value.__version__ = version
            hook()
        return [call.args[0] for call in importer.import_module.call_args_list]

    def test_on(self):
        self.assertIn("._layer", self.register("1", "0.36.1+cu130"))

    @each({"empty": "", "zero": "0"})
    def test_off(self, value):
        self.assertEqual(self.register(value, "0.36.0"), [])

    def test_off_imports_nothing_of_moec(self):
        script = "import sys, moec_vllm as v; v.register(); exit('moec' in sys.modules)"
        environment = {**os.environ, "MOE_VLLM": ""}
        done = subprocess.run([sys.executable, "-c", script], env=environment)
        self.assertEqual(done.returncode, 0)

    def test_another_version(self):
        with self.assertLogs("vllm.moec") as logs:
            self.assertEqual(self.register("1", "0.3.6"), ["vllm"])
        self.assertRegex(logs.output[0], r"leaves every layer.*0\.36.*this is 0\.3\.6")

    def test_another_value(self):
        with self.assertRaisesRegex(ValueError, "must be 0, 1 or always"):
            self.register("on", "0.36.0")


class Trial(VllmTest):
    """A clock that only the kernels move decides the races."""

    def setUp(self):
        super().setUp()
        from moec_vllm import _layer, _packed, _trial

        self.now, self.their_cost, self.their_factor = 0, lambda tokens: 2, 1
        run = _packed.Packed.run

        def ours(*arguments):
            self.now += 1
            return run(*arguments)

        def theirs(y, x, *arguments):
            self.now += self.their_cost(len(x))
            self.engine.own_kernel(y, x, *arguments)
            y *= self.their_factor

        clock = mock.Mock(wraps=time, perf_counter=lambda: self.now)
        self.enterContext(mock.patch.dict(_layer._VERDICTS, clear=True))
        self.enterContext(mock.patch.object(_trial, "time", clock))
        self.enterContext(mock.patch.object(_packed.Packed, "run", ours))
        self.enterContext(
            mock.patch.object(self.engine.cpu_moe, "cpu_fused_moe", theirs)
        )

    def assert_left(self, reason, model=MODEL, **options):
        block, log = self.load(model, "1", **options)
        self.assertRegex(log, f"moec leaves {self.engine.NAME} to vLLM: .*{reason}")
        self.assertEqual(block.layer.w2_weight.ndim, 3)
        self.assertNotIn("moec", block.config.additional_config)
        self.their_factor = 1
        self.check(block, model)

    def test_faster(self):
        block, log = self.load(MODEL, "1")
        self.assertRegex(log, "takes .* 2.00x at 1, 2.00x at 16 tokens")
        self.assertEqual(block.config.additional_config["moec"], [self.engine.NAME])
        start = self.now
        self.check(block, MODEL)
        self.assertEqual(self.now, start + 1)

    def test_slower_at_one_size(self):
        self.their_cost = lambda tokens: 0.9 if tokens == 1 else 5
        self.assert_left("0.90x at 1, 5.00x at 16")

    def test_slower_at_the_longest_batch(self):
        self.their_cost = lambda tokens: 0.9 if tokens > 2048 else 5
        self.assert_left("5.00x at 2048, 0.90x at 2100 tokens", longest=2100)

    def test_different_results(self):
        self.their_factor = 2
        self.assert_left("results differ")

    def test_more_memory(self):
        from moec_vllm import _packed

        with mock.patch.object(_packed, "_ALIGNMENT", 3 << 17):
            self.assert_left("50% more memory")

    def test_a_trial_that_fails(self):
        self.their_cost = mock.Mock(side_effect=[MemoryError(), 1])
        self.assert_left("could not be tried: MemoryError")

    def test_a_compiler_that_fails(self):
        failure = moec.Error("no room")
        with mock.patch("moec._experts.graph.compile_cached", side_effect=failure):
            self.assert_left("no room")

    def test_equal_layers_share_a_trial(self):
        self.load(MODEL, "1")
        start = self.now
        self.assertIn("moec takes", self.load(Checkpoint(seed=2), "1")[1])
        self.assertEqual(self.now, start)
        self.load(Checkpoint(width=64), "1")
        self.assertGreater(self.now, start)

    def test_offloaded_weights(self):
        config = self.engine.configs.VllmConfig()
        config.offload_config.uva.cpu_offload_gb = 1
        self.assert_left("offloads", config=config)

    def test_weights_for_another_process(self):
        config = self.engine.configs.VllmConfig()
        config.load_config.load_format = "model_share"
        self.assert_left("stored or shared", config=config)

    def test_a_layer_that_moec_does_not_know(self):
        from vllm.model_executor.layers.fused_moe import RoutedExperts

        kind = type("Special", (RoutedExperts,), {})
        self.assert_left("kernels of its own", routed_experts_cls=kind)

    def test_tokens_of_other_ranks_hide_no_difference(self):
        from moec_vllm._trial import _agree

        theirs = self.engine.torch.zeros(16, 4)
        self.assertTrue(_agree(theirs, theirs))
        theirs[0] = 1
        self.assertTrue(_agree(theirs, theirs))
        self.assertFalse(_agree(-theirs, theirs))

    def test_a_method_that_moec_does_not_know(self):
        from moec_vllm import _formats

        with mock.patch.dict(_formats._READERS, clear=True):
            self.assert_left("does not read the weights of UnquantizedFusedMoEMethod")
