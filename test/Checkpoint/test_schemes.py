"""Each producer's layout, read without loss."""

import json

from moec_testing.checkpoint_formats import (
    AutoRound,
    Fp4AsFp8,
    Fp8,
    Int4,
    Int8,
    Mixed,
    Mx,
    Nvfp4,
    PackedInt4,
    RowFp8,
)
from moec_testing.checkpoints import BLOCK, Checkpoint
from moec_testing.safetensors_writer import Stored
from moec_testing.testcase import ToolTest, each


def symmetric(group):
    return Int4("gptq", group, symmetric_zero=7)


STORAGES = {
    "auto-round as gptq": AutoRound("auto_round:auto_gptq", Int4("gptq")),
    "auto-round symmetric": AutoRound("auto_round:auto_gptq", symmetric(32)),
    "auto-round as awq": AutoRound("auto_round:auto_awq", Int4("awq")),
    "auto-round's own": AutoRound("auto_round", Int4("gptq_v2")),
    "int8 in groups": Int8(group=64),
    "packed int8": Int8("pack-quantized", 128),
    "gptq of 8 bits": Int8("gptq", 32),
    "mxfp4": Mx(4),
    "mxfp4 under the name of fp8": Fp4AsFp8(),
    "mxfp8": Mx(8),
    "compressed nvfp4": Nvfp4(is_modelopt=False),
    "mixed-precision": Mixed(
        {
            "shared_expert.down": Mx(8),
            "shared": RowFp8(),
            "gate_proj": PackedInt4(symmetric=False),
            "up_proj": PackedInt4(),
            "": Nvfp4(is_modelopt=False),
        }
    ),
    "dynamic": Mixed(
        {"down": Int8("gptq", 32), "experts.1": symmetric(32), "": symmetric(128)}
    ),
}


def swap_fused(model):
    for name, tensor in model.tensors.items():
        if ".experts." in name:
            model.tensors[name] = Stored(tensor.dtype, tensor.array.swapaxes(1, 2))


class Schemes(ToolTest):
    def check(self, model, folder=None):
        x = self.normal(9, model.hidden)
        folder = folder or model.write(self.new_path(""))
        actual = self.evaluate("moe-ref", [folder], {"x": x}, ["y"])
        self.assert_close(actual["y"], model.forward(x)["y"], 1e-6)

    @each(STORAGES)
    def test_storage(self, storage):
        self.check(Checkpoint(storage))

    @each(
        {
            "nvfp4": (Nvfp4(), {"quant_algo": "W4A16_NVFP4", "group_size": 16}),
            "fp8": (Fp8(None), {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}),
            "mixed": (
                Mx(8),
                {
                    "quant_algo": "MIXED_PRECISION",
                    "quantized_layers": {
                        "attn": {"quant_algo": "FP8"},
                        "mlp": {"quant_algo": "MXFP8", "group_size": 32},
                    },
                },
            ),
        }
    )
    def test_modelopt_with_its_own_file(self, case):
        storage, settings = case
        model = Checkpoint(storage)
        del model.config["quantization_config"]
        folder = model.write(self.new_path(""))
        self.assert_refuses("no quantization_config", "moe-import", folder)
        text = json.dumps({"producer": {"name": "modelopt"}, "quantization": settings})
        (folder / "hf_quant_config.json").write_text(text)
        self.check(model, folder)

    def test_modelopt_that_quantises_only_the_kv_cache(self):
        model = Checkpoint()
        folder = model.write(self.new_path(""))
        settings = {"quant_algo": None, "kv_cache_quant_algo": "FP8"}
        text = json.dumps({"quantization": settings}, indent=1).replace("\n", "\r\n")
        (folder / "hf_quant_config.json").write_bytes(text.encode("utf-8-sig"))
        self.check(model, folder)

    def test_groups_that_the_shapes_cannot_tell_apart(self):
        storage = Mixed({"attn": Int4(group=96), "": Int4(group=128)})
        folder = Checkpoint(storage, hidden=192).write(self.new_path(""))
        self.assert_refuses("fit two ways", "moe-import", folder)

    def test_experts_of_different_bits(self):
        storage = Mixed({"experts.2": Int8("gptq", 32), "": symmetric(32)})
        folder = Checkpoint(storage).write(self.new_path(""))
        self.assert_refuses("experts.2.* as int8_g32, but", "moe-import", folder)

    def test_nvfp4_scale_that_ggml_would_misread(self):
        model = Checkpoint(Nvfp4(), used=4)
        model.tensors[BLOCK + "experts.3.up_proj.weight_scale"].array[5, 2] |= 0x80
        files = ["--input", self.save(self.normal(1, 256)), "--output=y.npy"]
        folder = model.write(self.new_path(""))
        self.assert_refuses("3.up_proj.*negative", "moe-ref", folder, *files)

    def test_fused_mxfp4(self):
        self.check(Checkpoint(Fp4AsFp8("_scale_inv"), fused=True))

    def test_fused_fp8_with_a_scale_for_gate_and_one_for_up(self):
        model = Checkpoint(Fp8(), fused=True, hidden=128)
        model.config["quantization_config"]["weight_block_size"] = None
        scales = model.tensors[BLOCK + "experts.gate_up_proj_scale_inv"]
        self.assertEqual(scales.array.shape, (4, 2, 1))
        self.check(model)

    @each({"gate and up are square": 128, "down is square": 256, "neither": 384})
    def test_either_order(self, width):
        model = Checkpoint(Fp8(), "qwen3_vl_moe", fused=True, width=width)
        self.check(model)
        swap_fused(model)
        self.check(model)
