"""Keys and tensors are read as llama.cpp reads them, or refused by name."""

import re
from dataclasses import replace

import numpy as np

from moec_testing.families import FAMILIES
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

TINY = MoeModel(hidden=32, width=32)


def tiny(architecture="qwen3moe", **keys):
    return replace(TINY, architecture=architecture, keys=keys)


REFUSED = {
    "unsupported architecture 'qwen9moe'": tiny("qwen9moe"),
    "unsupported architecture 'grovemoe'": tiny("grovemoe"),
    "dense model": replace(TINY, dense_layers=1),
    r"ffn_gate_exps.weight.*\[4, 32, 32\].*\[8, 32, 32\]": replace(
        tiny(expert_count=8), experts=4
    ),
    r"ffn_gate_exps.weight.*expected \[8, 32, 64\]": tiny(embedding_length=64),
    "expert_count = 4097; expected 1 to 4096": tiny(expert_count=4097),
    "expert_used_count = 65; expected 1 to 64": replace(TINY, experts=70, used=65),
    "expert_used_count = 9; expected 1 to 8": tiny(expert_used_count=9),
    "expert_used_count = 0": tiny(expert_used_count=0),
    "block_count = 4000000000": tiny(block_count=4_000_000_000),
    "expert_count' .* is not an integer": tiny(expert_count="eight"),
    "one for each layer": replace(tiny(expert_used_count=[2]), layers=2),
    "no metadata key 'dots1.expert_gating_func'": tiny("dots1"),
    "expert_gating_func = 9": tiny("glm4moe", expert_gating_func=9),
    "expert_weights_scale = nan": tiny("glm4moe", expert_weights_scale=np.nan),
    "does not divide 8 experts": tiny(expert_group_count=3),
    "expert_group_used_count = 3": tiny(
        expert_group_count=2, expert_group_used_count=3
    ),
    "no tensor 'blk.0.ffn_down_shexp.weight'": tiny("glm4moe", expert_shared_count=1),
    "no tensor 'blk.0.ffn_gate_inp_shexp": replace(tiny("qwen2moe"), shared_width=32),
    "no tensor 'blk.0.ffn_gate_exps.bias'": tiny("gpt-oss"),
    "no tensor 'blk.0.ffn_gate_exps.weight'": replace(TINY, gated=False),
    "ffn_down_shexp.weight.*no place": replace(TINY, shared_width=32),
    "exp_probs_b.bias.*no place": replace(TINY, selection_bias=True),
    "ffn_down_exps.bias.*no place": replace(TINY, biases=True),
    "ffn_latent_down.weight.*no place": replace(TINY, latent=32),
    "key 'qwen3moe.expert_capacity'": tiny(expert_capacity=4),
    "key 'qwen3moe.router_temperature'": tiny(router_temperature=0.5),
    "hidden_activation = 'gelu'": tiny(hidden_activation="gelu"),
    "norm_top_k_prob = 0": tiny(norm_top_k_prob=False),
}

UNREAD = [
    ("llama", "ffn_gate_inp.per_expert_scale"),
    ("llama", "ffn_down_exps.zero"),
    ("llama", "ffn_up_exps.weight.lora_a"),
    ("llama", "ffn_gate_shexp.weight"),
    ("llama", "ffn_down.weight"),
    ("llama", "ffn_latent_in.weight"),
    ("llama", "exp_probs_b.scale"),
    ("llama", "moe.router.temperature"),
    ("qwen35moe", "ffn_up_exps.weight"),
    ("gemma4", "ffn_gate_inp.per_expert_scale"),
    ("kimi-k3", "ffn_routed_up.weight"),
]

# What llama.cpp loads beside the block, in one architecture or another.
BESIDE = [
    *("attn_norm.weight", "attn_v_exps.weight", "nextn.eh_proj.weight"),
    *("ffn_norm.weight", "ffn_norm.bias", "ffn_norm_ada_up.weight"),
    *("post_ffw_norm.weight", "hc_ffn_fn.weight", "loop_ffn_ctrl_gain.weight"),
    *("ffn_res_score.weight", "ffn_res_query.weight", "ffn_post_conv.weight"),
    *("ffn_up_exps.input_scale", "exp_probs_b_vl.bias"),
]


class Metadata(ToolTest):
    def imported(self, model, *flags, tensors=None):
        return self.tool(
            "moe-import", model.write(self.new_path(".gguf"), tensors), *flags
        )

    @each(list(REFUSED))
    def test_refusal(self, message):
        path = REFUSED[message].write(self.new_path(".gguf"))
        self.assert_refuses(message, "moe-import", path, "-o", "a.mlir")

    @each({f"{family} {name}": (family, name) for family, name in UNREAD})
    def test_tensor_that_is_not_read(self, case):
        family, name = case
        extra = {f"blk.0.{name}": Tensor.of(np.ones(8))}
        path = FAMILIES[family].write(self.new_path(".gguf"), extra)
        self.assert_refuses(f"'blk.0.{name}'.*no place", "moe-import", path)

    def test_what_lies_beside_the_block(self):
        keys = {
            "attention.value_expert_count": 4,
            "vision.hidden_activation": "gelu",
            "moe_every_n_layers": 1,
            "router_logit_softcapping": 30.0,
            "hidden_activation": "silu",
            "norm_top_k_prob": True,
        }
        model = replace(tiny(**keys), more_tensors=dict.fromkeys(BESIDE, (32,)))
        self.assertEqual(self.imported(model), self.imported(TINY))
        dense = dict.fromkeys(["ffn_up.weight", "ffn_norm_exps.weight"], (32,))
        arctic = tiny("arctic")
        self.assertEqual(
            self.imported(replace(arctic, more_tensors=dense)), self.imported(arctic)
        )

    def test_external_routing_leaves_the_rest_to_the_caller(self):
        more = replace(TINY, shared_width=32, selection_bias=True)
        self.assertNotIn("shexp", self.imported(more, "--routing=external"))
        path = replace(TINY, biases=True).write(self.new_path(".gguf"))
        self.assert_refuses("exps.bias", "moe-import", path, "--routing=external")

    def test_gemma_as_ollama_names_it(self):
        model, inputs = FAMILIES["gemma4"], {"x": self.normal(5, 128)}
        tensors, outputs = model.tensors(), []
        scale = tensors.pop("blk.0.ffn_down_exps.scale")
        for name in ("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"):
            named = tensors | {f"blk.0.{name}": scale}
            path = write_gguf(self.new_path(".gguf"), model.metadata(), named)
            outputs.append(self.evaluate("moe-ref", [path], inputs, ["y"])["y"])
        np.testing.assert_array_equal(*outputs)

    def run_file(self, metadata, tensors, hidden):
        path = write_gguf(self.new_path(".gguf"), metadata, tensors)
        x = np.cos(np.arange(5 * hidden, dtype=np.float32)).reshape(5, hidden)
        return self.evaluate("moe-ref", [path], {"x": x}, ["y"])["y"]

    def test_gpt_oss_as_ollama_names_it(self):
        model = FAMILIES["gpt-oss"]
        ollama, tensors = replace(model, architecture="gptoss"), model.tensors()
        np.testing.assert_array_equal(
            *(self.run_file(m.metadata(), tensors, m.hidden) for m in (model, ollama))
        )
        path = replace(ollama, merged_gate_up=True).write(self.new_path(".gguf"))
        self.assert_refuses("interleaved", "moe-import", path)

    def test_nemotron_as_ollama_names_it_and_with_a_smaller_layer(self):
        model = FAMILIES["nemotron_h_moe"]
        metadata, tensors = model.metadata(), model.tensors()
        expected = self.run_file(metadata, tensors, model.hidden)
        for ours, theirs in {"down": "in", "up": "out"}.items():
            weight = tensors.pop(f"blk.0.ffn_latent_{ours}.weight")
            tensors[f"blk.0.ffn_latent_{theirs}.weight"] = weight
        metadata["nemotron_h_moe.expert_count"] *= 2
        actual = self.run_file(metadata, tensors, model.hidden)
        np.testing.assert_array_equal(actual, expected)

    def test_the_first_mixtral_files_are_refused_by_name(self):
        model = replace(TINY, more_tensors={"ffn_up.0.weight": (32, 32)})
        path = model.write(self.new_path(".gguf"))
        self.assert_refuses("a tensor for each expert", "moe-import", path)

    def test_file_text_is_escaped_and_cut(self):
        text = "\x1b[2J\n" + "x" * 9999
        message = r"^[ -~]*\\x1b\[2J\\x0ax{50,120}\.\.\.[ -~]*$"
        for model in (
            tiny(text),
            tiny(**{f"expert{text}": 1}),
            tiny(hidden_activation=text),
            replace(TINY, more_tensors={f"ffn{text}": (32,)}),
        ):
            path = model.write(self.new_path(".gguf"))
            self.assert_refuses(message, "moe-import", path)

    def test_folded_hadamard_transforms_are_refused(self):
        metadata = TINY.metadata() | {"prism.hadamard.version": 1}
        path = write_gguf(self.new_path(".gguf"), metadata, TINY.tensors())
        self.assert_refuses("Hadamard", "moe-import", path)

    def test_bias_must_be_f32(self):
        bias = {"blk.0.exp_probs_b.bias": Tensor.of(np.ones(8), "f16")}
        path = tiny("glm4moe").write(self.new_path(".gguf"), bias)
        self.assert_refuses("exp_probs_b.bias' of type f16", "moe-import", path)

    def test_keys_that_the_architecture_ignores(self):
        stray = tiny(
            expert_gating_func=2, expert_weights_norm=False, expert_weights_scale=3.0
        )
        self.assertEqual(self.imported(stray), self.imported(TINY))

    def test_gating_key_overrides_the_default(self):
        self.assertIn("moe.sigmoid", self.imported(tiny("glm4moe")))
        self.assertIn(
            "moe.soft_max", self.imported(tiny("glm4moe", expert_gating_func=1))
        )

    def test_glm_flash_is_told_from_deepseek_by_its_size(self):
        for vocabulary, gating in ((154880, "moe.sigmoid"), (102400, "moe.soft_max")):
            model = tiny("deepseek2", vocab_size=vocabulary, block_count=47)
            self.assertIn(gating, self.imported(model))

    def test_each_layer_has_its_own_slot_count(self):
        model = replace(tiny(expert_used_count=[2, 5]), layers=2)
        self.assertIn("tensor<?x5xi32>", self.imported(model, "--layer=1"))
        self.assertNotIn("tensor<?x5xi32>", self.imported(model, "--layer=0"))

    def test_shared_gate_stored_as_a_matrix(self):
        model, name = FAMILIES["qwen2moe"], "blk.0.ffn_gate_inp_shexp.weight"
        matrix = replace(model.tensors()[name], shape=(1, model.hidden))
        self.assertEqual(
            self.imported(model, tensors={name: matrix}), self.imported(model)
        )

    def test_missing_layer_lists_the_others(self):
        path = replace(TINY, layers=4, dense_layers=1).write(self.new_path(".gguf"))
        for layer in (0, 4, -1):
            message = f"no MoE layer {layer}; its MoE layers are 1-3"
            self.assert_refuses(message, "moe-import", path, f"--layer={layer}")

    def test_every_architecture_fuses(self):
        names = self.tool("moe-import", "--list-architectures").split()
        self.assertEqual(names, sorted(set(names)))
        like = {"nemotron_h": "nemotron_h_moe", "gptoss": "gpt-oss"}
        generic = tiny(**FAMILIES["kimi-k3"].keys)
        ir = []
        for name in names:
            model = replace(
                FAMILIES.get(like.get(name, name), generic), architecture=name
            )
            ir.append(self.imported(model))
        fused = self.tool(
            "moe-opt",
            self.save_ir("// -----\n".join(ir)),
            "--moe-fuse",
            "--split-input-file",
        )
        sum_of_slots = r"moe.combine .* : \(tensor<\?x\d+x\d+x"
        for op in ("moe.route ", "moe.sort ", sum_of_slots):
            self.assertEqual(len(re.findall(op, fused)), len(names), op)
        self.assertNotRegex(fused, r"moe\.(mul_mat_id|add_id|argsort|get_rows)")
