"""Each of vLLM's methods, loaded by vLLM from its producer's layout."""

from unittest import mock

import numpy as np
from vllm_case import VllmTest

from moec_testing.checkpoint_formats import (
    Floats,
    Fp8,
    Int4,
    Int8,
    Mx,
    Mxfp4,
    Nvfp4,
    PackedInt4,
    RowFp8,
)
from moec_testing.checkpoints import Checkpoint
from moec_testing.testcase import each

STORAGES = {
    "bf16": Floats(),
    "fp8 in blocks": Fp8(),
    "fp8 for each matrix": Fp8(None),
    "fp8 for each row": RowFp8(),
    "mxfp8": Mx(8),
    "mxfp4": Mx(4),
    "modelopt nvfp4": Nvfp4(),
    "compressed nvfp4": Nvfp4(is_modelopt=False),
    "int4": PackedInt4(32),
    "asymmetric int4": PackedInt4(symmetric=False),
    "int8": Int8("pack-quantized", 128),
    "gptq": Int4("gptq", symmetric_zero=7),
    "gptq of 8 bits": Int8("gptq", 32),
    "awq": Int4("awq", 64),
}


class Formats(VllmTest):
    @each(STORAGES)
    def test_storage(self, storage):
        model = Checkpoint(storage)
        block, log = self.load(model)
        self.assertIn(f"moec takes {self.engine.NAME}", log)
        self.check(block, model)

    @each({"gptq": Int4("gptq", symmetric_zero=7), "awq": Int4("awq", 64)})
    def test_integers_that_marlin_does_not_take(self, storage):
        from vllm.model_executor.layers.quantization.moe_wna16 import MoeWNA16Config

        platform = type(self.engine.current_platform)
        hopper = mock.Mock(to_int=lambda: 90)
        self.enterContext(
            mock.patch.object(platform, "get_device_capability", lambda *_: hopper)
        )
        model = Checkpoint(storage)
        stated = {"zero_point": True, **model.config["quantization_config"]}
        block, log = self.load(model, quant_config=MoeWNA16Config.from_config(stated))
        self.assertEqual(type(block.layer.quant_method).__name__, "MoeWNA16Method")
        self.assertIn("moec takes", log)
        self.check(block, model)

    def test_fp8_keeps_one_scale_for_a_block(self):
        block, _ = self.load(Checkpoint(Fp8()))
        self.assertIn("e4m3_b128", block.layer.quant_method.moec._ir)

    @each(["float16", "float32"])
    def test_type_of_the_model(self, name):
        model = Checkpoint()
        block, _ = self.load(model, params_dtype=getattr(self.engine.torch, name))
        self.check(block, model, tolerance=2e-3)

    @each({"gate and up": (96, 256), "rows": (128, 160)})
    def test_fp8_with_ragged_blocks(self, sizes):
        model = Checkpoint(Fp8((32, 32)), width=sizes[0], hidden=sizes[1])
        self.check(self.load(model)[0], model)

    def load_gpt_oss(self, model, **options):
        """As vLLM's model does it, which writes the parameters itself."""
        from vllm.model_executor.models.gpt_oss import GptOssRoutedExperts

        options |= {"activation": "swigluoai", "has_bias": True}
        options["routed_experts_cls"] = GptOssRoutedExperts
        block = self.engine.Block(model, **options)
        for name, tensor in self.engine.tensors_of(model).items():
            projection, _, end = name.partition("_proj")
            leaf = {"_bias": "bias", "_scales": "weight_scale"}.get(end, "weight")
            tensor = {"": tensor.mT, "_blocks": tensor.flatten(-2)}.get(end, tensor)
            prefix = "w2" if projection == "down" else "w13"
            whole = getattr(block.layer, f"{prefix}_{leaf}").data
            whole[tuple(map(slice, tensor.shape))] = tensor
        self.assertTrue(block.finish().config.additional_config["moec"])
        return block

    def test_gpt_oss(self):
        model = Checkpoint(model_type="gpt_oss")
        self.check(self.load_gpt_oss(model), model)

    @each({"by the runner": False, "by the method": True})
    def test_gpt_oss_in_mxfp4_that_is_padded(self, by_method):
        from vllm.model_executor.layers.quantization import mxfp4

        model = Checkpoint(Mxfp4(), "gpt_oss", hidden=160, width=96)
        flags = dict.fromkeys(
            ["skip_forward_padding", "has_unpadded_output"], by_method
        )
        rounding = {"maybe_roundup_sizes": lambda *_, **__: (256, 128)}
        with mock.patch.multiple(mxfp4.GptOssMxfp4MoEMethod, **flags, **rounding):
            block = self.load_gpt_oss(model, quant_config=mxfp4.GptOssMxfp4Config())
            self.assertEqual(block.layer.hidden_size, 256)
            self.check(block, model)

    @each(["Q4_0", "Q8_0", "MXFP4"])
    def test_gguf(self, name):
        import gguf
        from vllm_gguf_plugin.quantization import GGUFConfig

        # vLLM's other mode fails on this plug-in's parameters, with or without moec.
        self.enterContext(mock.patch.dict("os.environ", VLLM_RELOAD_MODE="layerwise"))
        torch, kind = self.engine.torch, gguf.GGMLQuantizationType[name]
        model = Checkpoint()
        block = self.engine.Block(model, quant_config=GGUFConfig())
        for part, shard in enumerate(["w1", "w3", "w2"]):
            values = np.float32([expert[part] for expert in model._experts])
            blocks = gguf.quantize(values, kind)
            for expert, rounded in zip(
                model._experts, gguf.dequantize(blocks, kind), strict=True
            ):
                expert[part] = rounded
            prefix = "w2" if shard == "w2" else "w13"
            for leaf, data in {"qweight_type": int(kind), "qweight": blocks}.items():
                target = getattr(block.layer, f"{prefix}_{leaf}")
                target.weight_loader(target, torch.tensor(data), leaf, shard, 0)
        self.check(block.finish(), model)
        self.assertTrue(block.config.additional_config["moec"])


def _gelu(x):
    return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2


def _silu(x, alpha=1):
    return x / (1 + np.exp(-alpha * x))


ACTIVATIONS = {
    "gelu": ({"activation": "gelu_tanh"}, lambda gate, up: _gelu(gate) * up),
    "clamped": (
        {"swiglu_limit": 0.5},
        lambda gate, up: _silu(gate.clip(max=0.5)) * up.clip(-0.5, 0.5),
    ),
    "clamped afterwards": (
        {"activation": "swiglustep", "swiglu_limit": 0.5},
        lambda gate, up: _silu(gate).clip(max=0.5) * up.clip(-0.5, 0.5),
    ),
    "with alpha and beta": (
        {
            "activation": "swigluoai_uninterleave",
            **{"swiglu_limit": 0.5, "swiglu_alpha": 3.0, "swiglu_beta": 1.0},
        },
        lambda gate, up: _silu(gate.clip(max=0.5), 3) * (up.clip(-0.5, 0.5) + 1),
    ),
    "situ": (
        {
            "activation": "situ",
            **{"activation_situ_beta": 0.5, "activation_situ_linear_beta": 2.0},
        },
        lambda gate, up: np.tanh(2 * gate) / (1 + np.exp(-gate)) * np.tanh(up / 2),
    ),
}


class Activations(VllmTest):
    @each(ACTIVATIONS)
    def test_gated(self, case):
        options, function = case
        model = Checkpoint()
        model._swiglu = lambda x, gate, up, down: (
            function(x @ gate.T, x @ up.T) @ down.T
        )
        self.check(self.load(model, **options)[0], model, tolerance=1e-2)

    def test_without_a_gate(self):
        model = Checkpoint()
        model._swiglu = lambda x, _, up, down: (x @ up.T).clip(0) ** 2 @ down.T
        model.tensors = {k: v for k, v in model.tensors.items() if "gate_proj" not in k}
        names = ("up_proj", "down_proj", None)
        block, _ = self.load(model, activation="relu2_no_mul", ckpt_names=names)
        self.check(block, model, tolerance=1e-2)

    def test_weights_on_the_input(self):
        model = Checkpoint(used=1)
        options = {"apply_router_weight_on_input": True, "renormalize": False}
        block, _ = self.load(model, **options)
        x, logits = self.engine.inputs_for(model)
        weights = logits.softmax(-1).max(-1, keepdim=True).values
        wanted = self.engine.expected(model, x * weights, logits)
        self.assert_close(block(x, logits).float().numpy(), wanted, 1e-2)
