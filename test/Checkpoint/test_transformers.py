"""Tiny models that transformers builds, saves and runs."""

import importlib.util
import json
import re
import threading
from pathlib import Path

import numpy as np

from moec_testing.checkpoint_formats import Fp8, Mxfp4
from moec_testing.execution import FLOAT_TOLERANCE, ExecutionTest
from moec_testing.safetensors_writer import Stored, encode_safetensors
from moec_testing.testcase import each

HIDDEN = 96
COMMON = {
    "hidden_size": HIDDEN,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 3,
    "vocab_size": 16,
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
}
LOCAL = {"num_local_experts": 8}
QWEN3 = {"num_experts": 8, "moe_intermediate_size": 32}
QWEN2 = {**QWEN3, "shared_expert_intermediate_size": 160}
ATTENTION = {"layer_types": ["full_attention"] * 2}
DEEPSEEK = {"n_routed_experts": 16, "moe_intermediate_size": 32}
LATENT = {"q_lora_rank": 16, "kv_lora_rank": 16}
VISION = {"hidden_size": 16, "intermediate_size": 16}

MODELS = {
    "mixtral": ("mixtral", LOCAL),
    "qwen2_moe": ("qwen2_moe", QWEN2),
    "qwen2_moe normalised": ("qwen2_moe", {**QWEN2, "norm_topk_prob": True}),
    "qwen3_moe": ("qwen3_moe", {**QWEN3, "mlp_only_layers": [0]}),
    "qwen3_moe normalised": ("qwen3_moe", {**QWEN3, "norm_topk_prob": True}),
    "qwen3_next": ("qwen3_next", {**QWEN2, **ATTENTION}),
    "qwen3_5_moe_text": ("qwen3_5_moe_text", {**QWEN2, **ATTENTION}),
    "olmoe": ("olmoe", {"num_experts": 8}),
    "granitemoe": ("granitemoe", LOCAL),
    "granitemoeshared": ("granitemoeshared", {**LOCAL, "shared_intermediate_size": 32}),
    "granitemoehybrid": (
        "granitemoehybrid",
        {**LOCAL, **ATTENTION, "mamba_n_heads": 2},
    ),
    "deepseek_v3": ("deepseek_v3", {**DEEPSEEK, **LATENT, "first_k_dense_replace": 1}),
    "glm4_moe": ("glm4_moe", {**DEEPSEEK, "n_shared_experts": 2}),
    "glm4_moe in groups": (
        "glm4_moe",
        {**DEEPSEEK, "n_group": 4, "topk_group": 2, "norm_topk_prob": False},
    ),
    "glm4_moe_lite": ("glm4_moe_lite", {**DEEPSEEK, **LATENT}),
    "cohere2_moe with a sigmoid": (
        "cohere2_moe",
        {"num_experts": 8, "expert_selection_fn": "sigmoid", "norm_topk_prob": False},
    ),
    "gpt_oss": ("gpt_oss", LOCAL),
    "llama4_text": ("llama4_text", {**LOCAL, "intermediate_size_mlp": 32}),
}

SPARSE = {"mlp_layer_types": ["sparse"] * 2}
SIXTEEN = {**QWEN3, "num_experts": 16}
FIRST_DENSE = {**DEEPSEEK, "first_k_dense_replace": 1}
LIMITED = {**DEEPSEEK, **SPARSE, "swiglu_limit": 0.5}
V4 = {
    **DEEPSEEK,
    "mlp_layer_types": ["hash_moe", "moe"],
    "swiglu_limit": 0.5,
    "head_dim": 64,
    "moe_intermediate_size": 64,
}
ALIKE = {
    "afmoe": {**QWEN3, "route_scale": 2.0},
    "bailing_hybrid": {
        **SIXTEEN,
        **SPARSE,
        "expert_swiglu_limit_list": [9, 0.5],
        "share_expert_swiglu_limit_list": [0, 0.7],
    },
    "beam": {**SIXTEEN, **SPARSE},
    "cohere2_moe": {"num_experts": 8, "num_shared_experts": 2, "norm_topk_prob": False},
    "deepseek_ocr2_text": {**DEEPSEEK, **SPARSE},
    "deepseek_v2": {**DEEPSEEK, **LATENT, "routed_scaling_factor": 2.0},
    "deepseek_v32": {**FIRST_DENSE, **LATENT},
    "deepseek_v4": V4,
    "dots1": {**DEEPSEEK, "n_shared_experts": 2},
    "ernie4_5_moe": {"moe_num_experts": 8, "moe_intermediate_size": 32},
    "exaone_moe": QWEN3,
    "flex_olmo": {"num_experts": 8},
    "flint": {**QWEN3, "mlp_only_layers": []},
    "gemma4_text": {
        **QWEN3,
        "enable_moe_block": True,
        "top_k_experts": 3,
        "vocab_size_per_layer_input": 16,
    },
    "glm4v_moe_text": DEEPSEEK,
    "glm5_next_text": {**LIMITED, **LATENT},
    "glm_moe_dsa": {**FIRST_DENSE, **LATENT},
    "granitemoe_swa": {**LOCAL, "shared_intermediate_size": 32},
    "hunyuan_v1_moe": {
        "num_experts": 8,
        "head_dim": 48,
        "num_shared_expert": [1, 1],
        "use_mixed_mlp_moe": True,
        "moe_drop_tokens": False,
    },
    "hy_v3": QWEN3,
    "hy_v4": {**LIMITED, **LATENT},
    "hy_v4_vl_text": {**LIMITED, **LATENT},
    "jamba": {"num_experts": 8, "use_mamba_kernels": False},
    "kimi_linear": {**QWEN3, **LATENT},
    "kolibri1": QWEN3,
    "kolibri1_1": {**QWEN3, "index_num_heads": 1, "mlp_only_layers": []},
    "laguna": {**QWEN3, "moe_routed_scaling_factor": 2.5},
    "lara_mini": QWEN3,
    "lfm2_moe": {**QWEN3, **ATTENTION, "num_dense_layers": 1},
    "mellum": QWEN3,
    "mimo_v2_flash": DEEPSEEK,
    "minicpm5_moe": DEEPSEEK,
    "minimax": LOCAL,
    "minimax_m2": LOCAL,
    "minimax_m3_vl_text": {**LOCAL, "shared_intermediate_size": 32},
    "mistral_large4_text": {
        **DEEPSEEK,
        **LATENT,
        **SPARSE,
        "n_group": 4,
        "topk_group": 2,
    },
    "mistral4": {**DEEPSEEK, **LATENT, "n_group": 4, "topk_group": 2},
    "nemotron_h": {
        **DEEPSEEK,
        "layers_block_type": ["moe"] * 2,
        "moe_latent_size": 64,
        "moe_shared_expert_intermediate_size": 160,
    },
    "qwen3_omni_moe_text": QWEN3,
    "qwen3_vl_moe_text": QWEN3,
    "qwen4_exp_text": QWEN3,
    "qwen4_moe_text": QWEN3,
    "solar_open": DEEPSEEK,
    "step3p5": {
        **DEEPSEEK,
        **SPARSE,
        "share_expert_dim": 64,
        "moe_router_scaling_factor": 3.0,
        "swiglu_limits": [0, 0.5],
        "swiglu_limits_shared": [0.7, 0],
    },
    "unlimited_ocr_text": {**DEEPSEEK, **SPARSE},
}
MODELS |= {name: (name, options) for name, options in ALIKE.items()}

ONE_LAYER = {"num_hidden_layers": 1, "num_attention_heads": 2}
MULTIMODAL = {
    "llama4": ("llama4_text", ONE_LAYER),
    "gemma4": ("gemma4_text", ONE_LAYER),
    "qwen3_5_moe": ("qwen3_5_moe_text", {"depth": 1, "num_heads": 2}),
    "qwen3_vl_moe": ("qwen3_vl_moe_text", {"depth": 1, "num_heads": 2}),
    "glm4v_moe": ("glm4v_moe_text", {"depth": 1, "num_heads": 2}),
    # Only the whole models are saved under their makers' names.
    "minimax_m3_vl": ("minimax_m3_vl_text", ONE_LAYER),
    "mistral_large4": ("mistral_large4_text", ONE_LAYER),
    "step3p7": ("step3p5", ONE_LAYER),
}

# Building a model changes global state in torch and transformers.
LOCK = threading.Lock()


def build(model_type, options):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **options)
    if "vision_config" in options:
        model = transformers.AutoModelForImageTextToText.from_config(config)
    elif type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        model = transformers.AutoModelForCausalLM.from_config(config)
    else:
        name = type(config).__name__.replace("Config", "Model")
        name = name.replace("OmniMoeText", "OmniMoeThinkerText")
        model = getattr(transformers, name)(config)
    # Some start as zeros, and the rest are too small to reach gpt-oss's clamps.
    for tensor in filter(
        torch.is_floating_point, last_layer(model).state_dict().values()
    ):
        spread = 0.4 if model_type == "gpt_oss" else 0.1
        tensor.copy_((torch.randn(tensor.shape) * spread).bfloat16())
    return model.eval()


def last_layer(model):
    modules = dict(model.named_modules())
    return next(modules[name] for name in modules if name.endswith("layers.1"))


def forward_branches(layer, x):
    """Gemma 4 has no module for its block. `x` is normalised already."""
    dense = layer.mlp(layer.pre_feedforward_layernorm(x))
    _, weights, ids = layer.router(x)
    routed = layer.experts(layer.pre_feedforward_layernorm_2(x), ids, weights)
    dense = layer.post_feedforward_layernorm_1(dense)
    return dense + layer.post_feedforward_layernorm_2(routed)


def forward(model, x, *more):
    import torch

    layer = last_layer(model)
    names = ["mlp", "block_sparse_moe", "feed_forward", "mixer", "shared_mlp"]
    model.set_experts_implementation("eager")
    if getattr(layer, "enable_moe_block", False):
        with torch.no_grad():
            return forward_branches(layer.float(), torch.from_numpy(x)).numpy()
    y = np.zeros_like(x)
    for block in filter(None, (getattr(layer, name, None) for name in names)):
        with torch.no_grad():
            output = block.float()(torch.from_numpy(x)[None], *more)
        y += (
            (output[0] if isinstance(output, tuple) else output)
            .numpy()
            .reshape(x.shape)
        )
    return y


class Transformers(ExecutionTest):
    def setUp(self):
        for package in ("torch", "transformers", "accelerate"):
            if not importlib.util.find_spec(package):
                self.skipTest(f"the Python package {package} is not installed")
        super().setUp()
        x = self.normal(24, HIDDEN)
        self.x = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True))

    def check_reference(self, folder, expected):
        outputs = self.evaluate("moe-ref", [folder, "--layer=1"], {"x": self.x}, ["y"])
        self.assert_close(outputs["y"], expected, 1e-5)

    @each(MODELS)
    def test_model(self, case):
        model_type, options = case
        original, native = self.new_path(""), self.new_path("")
        with LOCK:
            model = build(model_type, {**COMMON, **options})
            expected = forward(model, self.x)
            model.save_pretrained(native, save_original_format=False)
            model.bfloat16().save_pretrained(original, max_shard_size="200KB")
        self.check_reference(original, expected)
        self.check_reference(native, expected)
        actual = self.compile(original, len(self.x)).run({"x": self.x}, layer=1)
        self.assert_close(actual["y"], expected, FLOAT_TOLERANCE)

        # Transformers gives a key that is left out its default, and so must we.
        config = json.loads((native / "config.json").read_text())
        given = {**COMMON, **options, "model_type": model_type}
        self.assertLess(len(given), len(config))
        (native / "config.json").write_text(json.dumps(given))
        self.check_reference(native, expected)

    def test_a_list_by_layer_must_repeat_its_number(self):
        folder = self.new_path("")
        with LOCK:
            model = build("hunyuan_v1_moe", {**COMMON, **ALIKE["hunyuan_v1_moe"]})
            expected = forward(model, self.x)
            model.save_pretrained(folder)
        file = folder / "config.json"
        config = json.loads(file.read_text())
        file.write_text(json.dumps(config | {"moe_topk": [3, 3]}))
        self.check_reference(folder, expected)
        file.write_text(json.dumps(config | {"moe_topk": [3, 2]}))
        self.assert_refuses(r"moe_topk = \[3,2\]; expected", "moe-import", folder)

    def test_ids_by_token(self):
        import torch

        options = {**COMMON, **V4, "mlp_layer_types": ["hash_moe"] * 2}
        folder, tokens = self.new_path(""), np.arange(24, dtype=np.int32) % 16
        with LOCK:
            model = build("deepseek_v4", options)
            table = last_layer(model).mlp.gate.tid2eid
            table.copy_(torch.rand(16, 16).argsort()[:, :3])
            expected = forward(model, self.x, torch.from_numpy(tokens).long())
            model.save_pretrained(folder)
        inputs = {"x": self.x, "tokens": tokens}
        actual = self.compile(folder, len(self.x)).run(inputs, layer=1)
        self.assert_close(actual["y"], expected, FLOAT_TOLERANCE)

    def test_the_thinker_of_an_omni_model(self):
        import safetensors.torch

        folder, text = self.new_path(""), "qwen3_omni_moe_text"
        with LOCK:
            model = build(text, {**COMMON, **QWEN3})
            expected = forward(model, self.x)
        folder.mkdir()
        tensors = {f"thinker.model.{k}": v for k, v in model.state_dict().items()}
        safetensors.torch.save_file(tensors, folder / "model.safetensors")
        thinker = {"text_config": model.config.to_dict()}
        config = {"model_type": "qwen3_omni_moe", "thinker_config": thinker}
        (folder / "config.json").write_text(json.dumps(config))
        self.check_reference(folder, expected)

    def test_every_family_is_read_or_has_a_reason(self):
        import transformers

        sources = Path(transformers.__file__).parent.glob("models/*/modeling_*.py")
        families = {
            source.parent.name
            for source in sources
            if re.search(r"self\.experts = |@use_experts_impl", source.read_text())
        }
        read = {model_type.removesuffix("_text") for model_type, _ in MODELS.values()}
        read = {name.replace("step3p5", "step3p7") for name in read}
        page = (Path(__file__).parents[2] / "docs/checkpoints.md").read_text()
        left = set(
            re.findall(r"`(\w+)`", page.split("| Not read |")[1].split("\n\n")[0])
        )
        self.assertEqual(families - read, left)

    @each(list(MULTIMODAL))
    def test_multimodal(self, model_type):
        text_type, vision = MULTIMODAL[model_type]
        options = {
            "text_config": {**COMMON, **MODELS[text_type][1]},
            "vision_config": {**VISION, **vision},
        }
        folder = self.new_path("")
        with LOCK:
            model = build(model_type, options)
            expected = forward(model, self.x)
            model.save_pretrained(folder)
        self.check_reference(folder, expected)

    @each(
        {
            "fp8": ("qwen3_moe", Fp8((32, 32)), "_proj.weight"),
            "mxfp4": ("gpt_oss", Mxfp4(), "_proj"),
        }
    )
    def test_quantized(self, case):
        """Transformers dequantises, as it loads, the files that we read."""
        model_type, storage, suffix = case
        folder = self.new_path("")
        with LOCK:
            import safetensors.numpy
            import torch
            import transformers

            build(model_type, {**COMMON, **MODELS[model_type][1]}).save_pretrained(
                folder
            )
            file = folder / "model.safetensors"
            tensors = {}
            for name, array in safetensors.numpy.load(file.read_bytes()).items():
                if ".experts." in name and name.endswith(suffix):
                    shape = (
                        array.shape if array.ndim == 2 else array.swapaxes(1, 2).shape
                    )
                    tensors.update(storage.make(name, shape, self.rng)[0])
                else:
                    tensors[name] = Stored("F32", array)
            file.write_bytes(encode_safetensors(tensors))
            config = json.loads((folder / "config.json").read_text())
            config["quantization_config"] = {**storage.config(), "dequantize": True}
            (folder / "config.json").write_text(json.dumps(config))
            model = transformers.AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32
            )
            expected = forward(model, self.x)
        self.check_reference(folder, expected)
