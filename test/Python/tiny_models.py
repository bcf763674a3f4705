"""Tiny models and modules of transformers, and the base of their tests."""

import contextlib
import copy
import warnings

from support import PackageTest

from moec_testing.execution import FLOAT_TOLERANCE

try:
    import torch
    import transformers
except ImportError:
    torch = transformers = None

HIDDEN = 64
EXPERTS = 8
SLOTS = 2
COMMON = {
    "hidden_size": HIDDEN,
    "intermediate_size": 32,
    "moe_intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": SLOTS,
    "vocab_size": 32,
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
}
QWEN3 = ("qwen3_moe", {"num_experts": EXPERTS})
GPT_OSS = ("gpt_oss", {"num_local_experts": EXPERTS})


def experts_of(model):
    return [module for module in model.modules() if hasattr(module, "has_gate")]


class TransformersTest(PackageTest):
    """A fall-back warns, and so fails a test that does not expect it."""

    needs = ("torch", "transformers")

    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings())
        warnings.filterwarnings("error", "moec leaves")
        self.enterContext(torch.no_grad())
        self.addCleanup(torch.compiler.reset)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.set_num_threads(1)
        torch.manual_seed(0)
        self.tolerance = FLOAT_TOLERANCE if self.on_gpu else 1e-4

    def build(self, model_type, options):
        if model_type not in transformers.CONFIG_MAPPING:
            self.skipTest(f"transformers {transformers.__version__} lacks {model_type}")
        config = transformers.AutoConfig.for_model(model_type, **{**COMMON, **options})
        model = transformers.AutoModelForCausalLM.from_config(
            config, experts_implementation="moec"
        )
        if not model._can_set_experts_implementation():
            self.skipTest(f"this transformers gives {model_type} no choice of experts")
        for module in experts_of(model):
            self.randomize(module)
        return model.to(self.device).eval()

    def randomize(self, module):
        """Large enough to reach the clamps."""
        for parameter in module.parameters():
            parameter.copy_((0.4 * torch.randn(parameter.shape)).bfloat16())

    def routed(self, tokens, dtype=None):
        x = torch.randn(tokens, HIDDEN).bfloat16().to(self.device, dtype or torch.float)
        ids = torch.rand(tokens, EXPERTS).argsort()[:, :SLOTS].to(self.device)
        return x, ids, torch.rand(tokens, SLOTS).to(x)

    def eager(self, module, x, ids, weights):
        """Transformers' own loop, in f32, on a copy of today's weights."""
        twin = copy.copy(module)
        twin._parameters = {
            name: parameter.detach().to(self.device, torch.float32)
            for name, parameter in module.named_parameters(recurse=False)
        }
        return type(module).forward.__wrapped__(twin, x.float(), ids, weights.float())

    def assert_near(self, actual, expected, tolerance=None):
        arrays = (each.detach().float().cpu().numpy() for each in (actual, expected))
        self.assert_close(*arrays, tolerance or self.tolerance)

    def assert_follows(self, module, twin):
        """Does not look at `module`'s parameters, which would unpack them."""
        inputs = self.routed(9)
        self.assert_near(module(*inputs), self.eager(twin, *inputs))

    def check(self, module, tokens=9, dtype=None, tolerance=None):
        inputs = self.routed(tokens, dtype)
        y = module(*inputs)
        self.assertEqual(y.dtype, inputs[0].dtype)
        self.assert_near(y, self.eager(module, *inputs), tolerance)

    @contextlib.contextmanager
    def falls_back(self, reason):
        # assertWarns visits every module, which makes transformers import them all.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        messages = "\n".join(str(warning.message) for warning in caught)
        self.assertRegex(messages, f"moec leaves .*{reason}")
