"""Binding compares the whole block, with its defaults resolved."""

import re
from dataclasses import replace

import numpy as np

from moec_testing.checkpoints import Checkpoint
from moec_testing.models import MoeModel
from moec_testing.safetensors_writer import Stored, encode_safetensors, store_floats
from moec_testing.testcase import ToolTest, each

MODEL = MoeModel(architecture="deepseek2", hidden=64, width=32, weights="f32")

OTHERS = {
    "expert_used_count is 3, not 2": {"used": 3},
    "expert_weights_scale is 2.5, not 1": {"keys": {"expert_weights_scale": 2.5}},
    "expert_weights_norm is 1, not 0": {"keys": {"expert_weights_norm": True}},
    "expert_gating_func is 2, not 1": {"keys": {"expert_gating_func": 2}},
    "expert_group_count is 2, not 1": {
        "keys": {"expert_group_count": 2, "expert_group_used_count": 1}
    },
    "has the tensor blk.0.ffn_down_exps.scale": {"expert_scales": True},
    "has the tensor blk.0.ffn_down_shexp.weight": {"shared_width": 32},
    "has the tensor blk.0.exp_probs_b.bias": {"selection_bias": True},
    "ffn_novel.weight.*no place": {"more_tensors": {"ffn_novel.weight": (32,)}},
    "key 'deepseek2.expert_novelty'": {"keys": {"expert_novelty": 1}},
    r"architecture is a\\x1b, not deepseek2": {"architecture": "a\x1b"},
}
DEFAULTS = {
    "expert_gating_func": 1,
    "expert_weights_norm": False,
    "expert_weights_scale": 0.0,
    "expert_group_count": 1,
}


class BindingTest(ToolTest):
    def write(self, **changes):
        return replace(MODEL, **changes).write(self.new_path(".gguf"))

    def save_tensors(self, tensors):
        path = self.new_path(".safetensors")
        path.write_bytes(encode_safetensors(tensors))
        return path

    def compile(self, source, *flags):
        path = self.new_path(".moe")
        self.tool(
            "moe-compile", source, "--target=cpu", "--max-tokens=4", *flags, "-o", path
        )
        return path

    def binding(self, artifact, weights):
        x = self.save(self.normal(1, MODEL.hidden))
        return [
            "moe-run",
            artifact,
            "--input",
            x,
            "--output=y.npy",
            "--weights",
            weights,
        ]


class Binding(BindingTest):
    @each(["model", "IR"])
    def test_refuses_another_block(self, source):
        model = self.write()
        ir = self.save_ir(self.tool("moe-import", model))
        artifact = self.compile(model if source == "model" else ir)
        for message, changes in OTHERS.items():
            arguments = self.binding(artifact, self.write(**changes))
            self.assert_refuses(f"{message}.*; compile this", *arguments)
        self.tool(*self.binding(artifact, self.write(keys=DEFAULTS, seed=1)))

    def test_a_default_differs_from_what_was_stated(self):
        artifact = self.compile(self.write(keys={"expert_gating_func": 2}))
        self.assert_refuses("func is 1, not 2", *self.binding(artifact, self.write()))

    def test_a_checkpoint_that_does_not_normalise(self):
        model = Checkpoint(hidden=64, width=32)
        artifact = self.compile(model.write(self.new_path("")))
        model.config["norm_topk_prob"] = False
        arguments = self.binding(artifact, model.write(self.new_path("")))
        self.assert_refuses("norm is 0, not 1", *arguments)

    def test_external_routing_compares_the_routed_experts_alone(self):
        artifact = self.compile(self.write(), "--routing=external")
        other = self.write(used=3, shared_width=32, keys={"expert_weights_scale": 2.5})
        self.tool("moe-bench", artifact, "--tokens=1", "--weights", other)
        scaled = self.write(expert_scales=True)
        self.assert_refuses("exps.scale", "moe-bench", artifact, "--weights", scaled)

    def test_damaged_source_attribute(self):
        ir = self.tool("moe-import", self.write())
        path = self.save_ir(re.sub("layers = array<.*?>", "layers = 0", ir))
        flags = ["--target=cpu", "--max-tokens=1", "-o", "a.moe"]
        self.assert_refuses("moe.source is not as", "moe-compile", path, *flags)


GRAPH = """
func.func @f(%x: tensor<?x64xf32> {moe.name = "x"})
    -> (tensor<?x32xf32> {moe.name = "y"}) {
  %w = moe.weight "my matrix" : tensor<32x64xTYPE>
  %y = moe.mul_mat %w, %x : (tensor<32x64xTYPE>, tensor<?x64xf32>) -> tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}"""


class Safetensors(BindingTest):
    @each(["F32", "F16", "BF16"])
    def test_hand_written_ir(self, dtype):
        stored, matrix = store_floats(self.normal(32, 64), dtype)
        # This also leaves the matrix unaligned.
        other = Stored("U8", np.zeros(3, np.uint8))
        weights = self.save_tensors({"other": other, "my matrix": stored})
        ir, x = self.save_ir(GRAPH.replace("TYPE", dtype.lower())), self.normal(4, 64)
        artifact = self.compile(ir)
        for tool, program in {"moe-ref": ir, "moe-run": artifact}.items():
            y = self.evaluate(tool, [program, "--weights", weights], {"x": x}, ["y"])
            self.assert_close(y["y"], x @ matrix.T, 1e-2)
        self.tool("moe-bench", artifact, "--tokens=1", "--weights", weights)

    def test_wrong_tensors(self):
        artifact = self.compile(self.save_ir(GRAPH.replace("TYPE", "f32")))
        matrix = self.normal(32, 64)
        for message, tensors in {
            "my matrix is missing": {"matrix": Stored("F32", matrix)},
            r"is f32 \[64, 32\]": {"my matrix": Stored("F32", matrix.T)},
            "is safetensors' F64": {"my matrix": Stored("F64", np.float64(matrix))},
        }.items():
            arguments = self.binding(artifact, self.save_tensors(tensors))
            self.assert_refuses(message, *arguments)

    def test_imported_layer(self):
        def save(model):
            return self.save_tensors(
                {
                    name: Stored("F32", tensor.blocks.view("f4").reshape(tensor.shape))
                    for name, tensor in model.tensors().items()
                }
            )

        model, inputs = self.write(), {"x": self.normal(4, 64)}
        artifact = self.compile(model)
        outputs = [
            self.evaluate("moe-run", [artifact, "--weights", weights], inputs, ["y"])[
                "y"
            ]
            for weights in (model, save(MODEL))
        ]
        self.assert_same_bits(*outputs)
        scaled = save(replace(MODEL, expert_scales=True))
        self.assert_refuses("would not read", *self.binding(artifact, scaled))
