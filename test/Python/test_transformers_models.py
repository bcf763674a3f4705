"""`experts_implementation="moec"` beside transformers' eager experts."""

from types import SimpleNamespace
from unittest import mock

from tiny_models import (
    COMMON,
    EXPERTS,
    GPT_OSS,
    HIDDEN,
    QWEN3,
    SLOTS,
    TransformersTest,
    experts_of,
    torch,
    transformers,
)

import moec
from moec_testing.execution import FLOAT_TOLERANCE
from moec_testing.testcase import each

ROUTED = {"n_routed_experts": EXPERTS, "n_group": 1, "topk_group": 1}
LATENT = {"q_lora_rank": 16, "kv_lora_rank": 16, "first_k_dense_replace": 1}
FAMILIES = {
    "qwen3": QWEN3,
    "mixtral": ("mixtral", {"num_local_experts": EXPERTS}),
    "shared expert": ("deepseek_v3", {**ROUTED, **LATENT}),
    "interleaved and biased": GPT_OSS,
    "transposed": ("aria_text", {"moe_num_experts": EXPERTS, "moe_topk": 2}),
    "no gate": ("nemotron_h", {**ROUTED, "layers_block_type": ["attention", "moe"]}),
    "own gate": (
        "minimax_m3_vl_text",
        {"num_local_experts": EXPERTS, "swiglu_limit": 2.0},
    ),
}
OWN_EXPERTS = {
    "llama4": (
        "llama4_text",
        {**COMMON, "num_local_experts": EXPERTS, "intermediate_size_mlp": 32},
    ),
    "jetmoe": ("jetmoe", {**COMMON, "kv_channels": 16, "num_attention_heads": 4}),
    "dbrx": (
        "dbrx",
        {
            **{"d_model": HIDDEN, "n_heads": 2, "n_layers": 1, "vocab_size": 32},
            "attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0},
            "ffn_config": {"hidden_size": HIDDEN, "ffn_hidden_size": HIDDEN},
        },
    ),
}


def every_op(rows):
    up, gate = rows.float().clamp_min(-5).split([24, 24], dim=1)
    gate = torch.nn.functional.gelu(gate) + gate.tanh() ** 3 - (1 - gate).abs().sqrt()
    up = torch.nn.functional.softplus(-up) + (up.clamp_max(1).exp() + 2).log() / 3
    return gate * up / (torch.nn.functional.hardtanh(up, 1, 2) - 0.5)


GATES = {
    "every op": (every_op, {"has_bias": True}),
    "interleaved halves": (
        lambda rows: (
            torch.nn.functional.gelu(rows[:, 1:][:, ::2], approximate="tanh")
            * rows[:, :-1:2]
        ),
        {"is_concatenated": False},
    ),
}
UNSUPPORTED = {
    "sin": lambda rows: rows[:, :24].sin(),
    "mean, which is not elementwise": lambda rows: rows[:, :24] - rows.mean(),
    "in place": lambda rows: rows[:, :24].clone().relu_(),
    "tensor of its own": lambda rows: rows[:, :24] * torch.tensor(2.0),
    "_to_copy": lambda rows: rows[:, :24].to(torch.float8_e5m2).float(),
    "add": lambda rows: torch.add(rows[:, :24], rows[:, 24:], alpha=2),
}


class Families(TransformersTest):
    @each(FAMILIES)
    def test_logits(self, case):
        aria = transformers.models.aria.modeling_aria
        if case[0] == "aria_text" and not hasattr(aria, "use_experts_implementation"):
            self.skipTest("this version of transformers runs Aria's experts itself")
        model = self.build(*case)
        self.assertTrue(experts_of(model))
        for module in experts_of(model):
            for tokens in (1, 70):
                self.check(module, tokens)
        tokens = torch.randint(1, 32, (2, 6), device=self.device)
        actual = model(tokens, use_cache=False).logits
        model.set_experts_implementation("eager")
        expected = model(tokens, use_cache=False).logits
        # The GPU's rounding may change a later layer's choice of experts.
        error = (actual - expected).norm(dim=-1) / expected.norm(dim=-1)
        self.assertLess(error.median() if self.on_gpu else error.max(), self.tolerance)

    @each(["bfloat16", "float16"])
    def test_type(self, name):
        dtype = getattr(torch, name)
        module = experts_of(self.build(*GPT_OSS).to(dtype))[0]
        self.check(module, dtype=dtype, tolerance=FLOAT_TOLERANCE)

    def test_skipped_slots_and_no_tokens(self):
        module = experts_of(self.build(*GPT_OSS))[0]
        x, ids, weights = self.routed(9)
        skipped = ids >= 5
        expected = self.eager(module, x, ids, weights * ~skipped)
        self.assert_near(module(x, ids + skipped * (EXPERTS - 5), weights), expected)
        self.assertEqual(module(*self.routed(0)).shape, (0, HIDDEN))

    def test_generation_from_a_folder(self):
        self.build(*QWEN3).save_pretrained(self.folder)
        prompt = torch.randint(1, 32, (1, 5), device=self.device)
        logits = []
        for name in ("moec", "eager"):
            with torch.inference_mode():
                model = transformers.AutoModelForCausalLM.from_pretrained(
                    self.folder, experts_implementation=name
                ).to(self.device)
                result = model.generate(
                    prompt,
                    min_new_tokens=4,
                    max_new_tokens=4,
                    output_logits=True,
                    return_dict_in_generate=True,
                )
            logits.append(torch.cat(result.logits))
        self.assert_near(*logits)

    def test_either_order_of_imports(self):
        """The other tests import moec first."""
        light = "import sys, moec; assert 'torch' not in sys.modules"
        late = """if True:
            from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS
            import moec
            assert "moec" in ALL_EXPERTS_FUNCTIONS"""
        for program in (light, late):
            self.finish(self.start_python("-c", program))


class Others(TransformersTest):
    """What stays with transformers runs, and says why."""

    @each(OWN_EXPERTS)
    def test_experts_that_transformers_keeps(self, case):
        model_type, options = case
        config = transformers.AutoConfig.for_model(model_type, **options)
        auto = transformers.AutoModelForCausalLM
        model = auto.from_config(config).eval()
        if experts_of(model):
            self.skipTest(f"this transformers hands over {model_type}'s experts")
        model.save_pretrained(self.folder)
        for choose in (
            lambda: model.set_experts_implementation("moec"),
            lambda: auto.from_pretrained(self.folder, experts_implementation="moec"),
            lambda: auto.from_config(config, experts_implementation="moec"),
        ):
            with self.falls_back("Experts.* lets no other implementation"):
                choose()

    def test_fp8_in_training(self):
        from transformers.integrations import finegrained_fp8 as fp8

        model = self.build(*QWEN3)
        settings = transformers.FineGrainedFP8Config(weight_block_size=(32, 32))
        fp8.replace_with_fp8_linear(model, ["lm_head"], settings, pre_quantized=True)
        module, inputs = experts_of(model)[0], self.routed(9)
        self.assertIsInstance(module, fp8.FP8Experts)
        # transformers' own FP8 kernels come from the Hub.
        default = mock.Mock()
        table = fp8.FP8ExpertsInterface._global_mapping
        name = "auto" if "auto" in table else "grouped_mm"
        module.train()
        with mock.patch.dict(table, {name: default}), self.falls_back("no gradients"):
            self.assertIs(module(*inputs), default.return_value)
        default.assert_called_once_with(module, *inputs)

    def test_float64(self):
        module = experts_of(self.build(*QWEN3).double())[0]
        with self.falls_back("float64"):
            self.check(module, dtype=torch.float64, tolerance=1e-5)

    @each(["register_parameter", "register_buffer", "__setattr__"])
    def test_unknown_tensor(self, method):
        module = experts_of(self.build(*QWEN3))[0]
        scale = torch.ones(EXPERTS)
        if method != "__setattr__":
            self.check(module)
        if method == "register_parameter":
            scale = torch.nn.Parameter(scale)
        getattr(module, method)("scale", scale)
        with self.falls_back("does not know its tensor scale"):
            self.check(module)

    def test_hook_on_the_activation(self):
        module, rows = experts_of(self.build(*QWEN3))[0], []
        self.check(module)
        module.act_fn.register_forward_hook(lambda _, x, y: rows.append(len(y)))
        with self.falls_back("a hook watches"):
            module(*self.routed(9))
        self.assertEqual(sum(rows), 9 * SLOTS)

    def test_failing_compiler(self):
        module = experts_of(self.build(*QWEN3))[0]
        failure = mock.Mock(side_effect=moec.Error("no room"))
        with mock.patch("moec._experts.graph.compile_cached", failure):
            with self.falls_back("cannot be compiled or packed: no room"):
                self.check(module)
            self.check(module)
        failure.assert_called_once()


class Gates(TransformersTest):
    def make(self, gate, **layout):
        from transformers.integrations.moe import use_experts_implementation

        @use_experts_implementation(**layout)
        class Experts(torch.nn.Module):
            def __init__(self, config):
                super().__init__()
                self.num_experts = EXPERTS
                shapes = {"gate_up_proj": (48, HIDDEN), "down_proj": (HIDDEN, 24)}
                for name, shape in shapes.items():
                    setattr(
                        self, name, torch.nn.Parameter(torch.empty(EXPERTS, *shape))
                    )
                    if layout.get("has_bias"):
                        bias = torch.nn.Parameter(torch.empty(EXPERTS, shape[0]))
                        setattr(self, f"{name}_bias", bias)

            def _apply_gate(self, rows):
                return gate(rows)

            def forward(self, x, ids, weights):
                rows = (self.gate_up_proj[ids] @ x[:, None, :, None]).squeeze(-1)
                rows += self.gate_up_proj_bias[ids] if self.has_bias else 0
                rows = gate(rows.flatten(0, 1)).view(*ids.shape, -1, 1)
                rows = (self.down_proj[ids] @ rows).squeeze(-1)
                rows += self.down_proj_bias[ids] if self.has_bias else 0
                return (rows * weights[..., None]).sum(1)

        module = Experts(SimpleNamespace(_experts_implementation="moec"))
        self.randomize(module)
        return module.to(self.device).eval()

    @each(GATES)
    def test_expressed(self, case):
        self.check(self.make(case[0], **case[1]))

    def test_norm_falls_back(self):
        from transformers.integrations import moe

        if "has_post_expert_norm" not in moe.use_experts_implementation.__kwdefaults__:
            self.skipTest("this transformers has no norm after the experts")
        module = self.make(every_op, has_post_expert_norm=True)
        module._apply_post_expert_norm = lambda rows, ids: -rows
        inputs = self.routed(9)
        with self.falls_back("sets has_post_expert_norm"):
            self.assert_near(module(*inputs), -self.eager(module, *inputs))

    @each(list(UNSUPPORTED))
    def test_falls_back(self, reason):
        module = self.make(UNSUPPORTED[reason])
        with self.falls_back(reason):
            self.check(module)
        self.check(module)  # It warns only once.
