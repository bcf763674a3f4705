"""config.json as people have it: the same result, or the cause by name."""

import json
import math

import numpy as np

from moec_testing.checkpoint_formats import Fp8, Int4, Int8, Mxfp4, Nvfp4, PackedInt4
from moec_testing.checkpoints import BLOCK, Checkpoint
from moec_testing.safetensors_writer import Stored
from moec_testing.testcase import ToolTest, each

SMALL = {"hidden": 64, "width": 32}
GONE = object()


def edited(config, changes):
    merged = {**config, **changes}
    return {key: value for key, value in merged.items() if value is not GONE}


def with_keys(**changes):
    return lambda config: json.dumps(edited(config, changes)).encode()


SAME = {
    "byte-order mark": lambda config: json.dumps(config).encode("utf-8-sig"),
    "CRLF": lambda config: json.dumps(config, indent=2).replace("\n", "\r\n").encode(),
    "nested": lambda config: json.dumps(
        {"model_type": "other", "hidden_size": 7, "text_config": config}
    ).encode(),
    "num_experts": with_keys(num_local_experts=GONE, num_experts=4),
    "n_routed_experts": with_keys(num_local_experts=None, n_routed_experts=4),
    "two names that agree": with_keys(num_experts=4),
    "not finite": with_keys(limits=[0, math.inf, -math.inf, math.nan]),
    "words in strings": with_keys(note='\\" NaN Infinity ' + "[" * 99 + "\\"),
    "whole floats": with_keys(hidden_size=64.0),
    "null sections": with_keys(text_config=None, quantization_config=None),
    "flag as a number": with_keys(norm_topk_prob=1),
    "keys of published models": with_keys(
        experts_per_token=2,
        router_aux_loss_coef=0.001,
        router_jitter_noise=0.01,
        output_router_logits=False,
        moe_layer_freq=1,
        mlp_only_layers=[3],
        top_k=50,
    ),
    "keys that change nothing": with_keys(
        routed_scaling_factor=1.0, n_group=1, scoring_func="softmax", swiglu_limit=None
    ),
}

REFUSED = {
    "empty": (lambda _: b"", "config.json' is empty"),
    "cut short": (lambda _: b'{\n"a": 1,', "invalid JSON.*line 2"),
    "an array": (lambda _: b"[]", "array, not an object"),
    "a web page": (lambda _: b"<!doctype html>", "web page"),
    "UTF-16": (lambda config: json.dumps(config).encode("utf-16"), "UTF-16"),
    "deep": (lambda _: b'{"a":' + b"[" * 10**6, "nested more than 64 deep"),
    "huge number": (lambda _: b'{"a": 1e999}', "invalid JSON.*overflow"),
    "unknown type": (with_keys(model_type="qwen3"), 'model_type "qwen3".*mixtral'),
    "no type": (with_keys(model_type=GONE), "no key model_type"),
    "no count": (with_keys(num_local_experts=GONE), "no key num_experts;"),
    "two counts": (with_keys(num_experts=8), "num_experts = 8 but num_local_experts"),
    "too many": (with_keys(num_local_experts=2**60), f"{2**60}.* 1 to 4096"),
    "too many chosen": (with_keys(num_experts_per_tok=5), "tok = 5.* 1 to 4"),
    "more experts": (with_keys(num_local_experts=8), r"gate.weight.*implies \[8, 64\]"),
    "other width": (with_keys(moe_intermediate_size=64), r"experts.0.gate_proj.*\[32"),
    "a string": (with_keys(hidden_size="64"), 'hidden_size = "64"'),
    "infinite": (with_keys(hidden_size=math.inf), "hidden_size = Infinity"),
    "flag as a word": (with_keys(norm_topk_prob="false"), "true or false"),
    "activation": (with_keys(hidden_act="gelu"), 'hidden_act "gelu"'),
    "unknown setting": (with_keys(moe_router_softcap=30), "moe_router_softcap = 30"),
    "unknown flag": (with_keys(use_expert_bias=False), "use_expert_bias = false"),
    "another's clamp": (with_keys(swiglu_limit=7), "setting swiglu_limit = 7"),
    "another's scale": (with_keys(routed_scaling_factor=2.5), "2.5; expected 1"),
    "another's scores": (with_keys(scoring_func="sigmoid"), "scoring_func = .sigmoid"),
    "another's groups": (with_keys(n_group=2), "n_group = 2"),
    "fixed norm": (with_keys(model_type="qwen3_5_moe", norm_topk_prob=False), "prob"),
    "MLX": (with_keys(quantization={"group_size": 64, "bits": 4}), "an MLX model"),
    "soft cap": (with_keys(moe_router_logit_softcapping=30), "30; expected 0"),
    "escaped": (with_keys(**{"moe\x1b": 1}), r"moe\\x1b = 1"),
    "many values": (lambda _: b'{"a":[' + b"0," * 4_000_000, "4000000 JSON values"),
}


def schemes(*changes):
    weights = PackedInt4(32).config()["config_groups"]["group_0"]["weights"]
    groups = {str(i): {"weights": {**weights, **c}} for i, c in enumerate(changes)}
    return {"config_groups": groups}


QUANTIZATIONS = {
    "rotated": (PackedInt4(32), {"transform_config": {"a": 1}}, "transform_config"),
    "mxfp6": (PackedInt4(32), {"format": "mxfp6-pack-quantized"}, 'format "mxfp6'),
    "too many schemes": (
        PackedInt4(32),
        schemes(*({"group_size": 32 * n} for n in range(1, 99))),
        "more than 64 ways",
    ),
    "other bits": (PackedInt4(32), schemes({"num_bits": 8}), "packed' of shape"),
    "no zeros": (
        PackedInt4(32),
        schemes({"symmetric": False}),
        "no tensor.*zero_point",
    ),
    "stray zeros": (PackedInt4(32, False), schemes({}), "zero_point'.*no place"),
    "unknown key": (Int4(), {"rotation": "hadamard"}, 'rotation = "hadamard"'),
    "marlin flag": (Int4(), {"is_marlin_format": True}, "is_marlin_format = true"),
    "module's symmetry": (Int4(), {"dynamic": {"+:.*": {"sym": True}}}, "fit two ways"),
    "unknown in a scheme": (PackedInt4(32), schemes({"shift": 1}), "shift = 1"),
    "8 bits with zeros": (Int8("gptq"), {"sym": False}, "asymmetric integers of 8"),
    "short nvfp4": (Nvfp4(), {}, "rows of 32.*multiples of 64"),
    "modelopt's awq": (Nvfp4(), {"quant_algo": "NVFP4_AWQ"}, 'algo "NVFP4_AWQ"'),
    "marlin": (Int4(), {"checkpoint_format": "marlin"}, 'checkpoint_format "marlin"'),
    "other groups": (Int4(), {"group_size": 32}, "qzeros' of shape"),
    "small groups": (Int4(group=16), {}, "groups of 16.*multiples of 32"),
    "awq as gptq": (Int4("awq"), {"quant_method": "gptq"}, "qweight' of shape"),
    "awq gemv": (Int4("awq"), {"version": "gemv"}, 'version "gemv"'),
    "awq without zeros": (Int4("awq"), {"zero_point": False}, "zero_point = false"),
    "other method": (Fp8(), {"quant_method": "hqq"}, 'quant_method "hqq"'),
    "no method": (Fp8(), {"quant_method": GONE}, "no quant_method"),
    "other blocks": (Fp8(), {"weight_block_size": [32, 32]}, "scale_inv' of shape"),
    "empty blocks": (Fp8(), {"weight_block_size": [0, 32]}, r"size = \[0,32\]"),
    "undeclared fp8": (
        Fp8(),
        dict.fromkeys(Fp8().config(), GONE) | {"quant_method": "mxfp4"},
        "as FP8, but config.json",
    ),
    "undeclared int4": (
        Int4(),
        dict.fromkeys(Int4().config(), GONE) | {"quant_method": "fp8"},
        "as GPTQ or AWQ, but",
    ),
    "undeclared mxfp4": (Mxfp4(), {"quant_method": "gptq"}, "as MXFP4, but"),
}


class Config(ToolTest):
    def write(self, encode):
        model = Checkpoint(**SMALL)
        folder = model.write(self.new_path(""))
        (folder / "config.json").write_bytes(encode(model.config))
        return folder

    def check(self, model, folder):
        x = self.normal(3, model.hidden)
        actual = self.evaluate("moe-ref", [folder], {"x": x}, ["y"])
        self.assert_close(actual["y"], model.forward(x)["y"], 1e-6)

    @each(SAME)
    def test_same(self, encode):
        self.check(Checkpoint(**SMALL), self.write(encode))

    @each(REFUSED)
    def test_refused(self, case):
        encode, message = case
        self.assert_refuses(message, "moe-import", self.write(encode), "-o", "a.mlir")

    @each(QUANTIZATIONS)
    def test_quantization_refused(self, case):
        storage, changes, message = case
        model = Checkpoint(storage, **SMALL)
        model.config["quantization_config"] = edited(storage.config(), changes)
        self.assert_refuses(message, "moe-import", model.write(self.new_path("")))

    @each(
        {
            "static groups": (32, {"desc_act": True, "static_groups": True}),
            "one group": (-1, {"desc_act": True}),
            "newer key": (32, {"checkpoint_format": GONE, "format": "gptq_v2"}),
        }
    )
    def test_gptq_in_order(self, case):
        group, changes = case
        model = Checkpoint(Int4("gptq_v2", group), **SMALL)
        model.config["quantization_config"] = edited(model.storage.config(), changes)
        zeros = Stored("F16", np.float16([0.0, -0.0] * 16))
        model.tensors[BLOCK + "shared_expert.up_proj.bias"] = zeros
        self.check(model, model.write(self.new_path("")))

    @each(
        {
            "zero points that borrow": Int4("gptq", 32),
            "symmetric, 7 stored": Int4("gptq", 32, symmetric_zero=7),
            "symmetric, 8 stored": Int4("gptq", 32, symmetric_zero=8),
            "symmetric version 2": Int4("gptq_v2", 32, symmetric_zero=8),
        }
    )
    def test_gptq_zero_points(self, storage):
        model = Checkpoint(storage, **SMALL)
        model.config["quantization_config"].update(
            damp_percent=0.01,
            dynamic={"-:.*attn.*": {}, "+:.*lm_head": {"bits": 8}},
            is_marlin_format=False,
            meta={"quantizer": ["gptqmodel"]},
            model_name_or_path=None,
            pack_dtype="int32",
            static_groups=False,
            true_sequential=True,
        )
        self.check(model, model.write(self.new_path("")))

    def test_asymmetric_weights_declared_symmetric(self):
        model = Checkpoint(Int4("gptq", 32), **SMALL)
        model.config["quantization_config"]["sym"] = True
        files = ["--input", self.save(self.normal(1, 64)), "--output=y.npy"]
        folder = model.write(self.new_path(""))
        self.assert_refuses("qzeros.*sym = true", "moe-ref", folder, *files)

    def test_quantization_beside_the_text_config(self):
        model = Checkpoint(Fp8(), **SMALL)
        quantization = model.config.pop("quantization_config")
        model.config = {
            "text_config": model.config,
            "quantization_config": quantization,
        }
        self.check(model, model.write(self.new_path("")))

    def test_other_clamp(self):
        model = Checkpoint(model_type="gpt_oss", **SMALL)
        model.config["swiglu_limit"] = 10
        folder = model.write(self.new_path(""))
        self.assert_refuses("swiglu_limit = 10; expected 7", "moe-import", folder)

    @each(
        {
            "scale": ({"routed_scaling_factor": math.inf}, "factor = Infinity"),
            "groups": ({"n_group": 3}, "n_group = 3.*divide 4 experts"),
            "scores": ({"scoring_func": "softmax"}, "scoring_func = .softmax"),
        }
    )
    def test_router_refused(self, case):
        changes, message = case
        folder = self.write(with_keys(model_type="glm4_moe", **changes))
        self.assert_refuses(message, "moe-import", folder)

    def test_tiny_sigmoids_normalise_as_in_transformers(self):
        """It adds 1e-20 to their sum, where llama.cpp clamps it to 2^-14."""
        model = Checkpoint(model_type="glm4_moe", **SMALL)
        model.config["n_shared_experts"] = 0
        tensors = {n: t for n, t in model.tensors.items() if "shared" not in n}
        tensors[BLOCK + "gate.e_score_correction_bias"] = Stored(
            "F32", np.full(4, 12, np.float32)
        )
        outputs = []
        for logit in (0, -17):
            router = np.full((4, 64), logit / 64, np.float32)
            model.tensors = {**tensors, BLOCK + "gate.weight": Stored("F32", router)}
            folder = model.write(self.new_path(""))
            inputs = {"x": np.ones((1, 64), np.float32)}
            outputs.append(self.evaluate("moe-ref", [folder], inputs, ["y"])["y"])
        self.assert_close(*outputs, 1e-6)
