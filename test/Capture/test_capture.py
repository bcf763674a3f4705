"""The graphs that llama.cpp builds fuse fully, and agree with the imported ones."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
from whole_models import GEMMA, HIDDEN, MODELS, WholeModel

from moec_testing import settings
from moec_testing.execution import ExecutionTest
from moec_testing.testcase import each

ONLY_IN_UNFUSED_BLOCKS = {"mul_mat_id", "add_id", "argsort", "soft_max", "sum_rows"}


def count_ops(ir):
    """Leaves out epilogues, which are indented further, and ops that move nothing."""
    ops = Counter(re.findall(r"^    %.*? = moe\.(\w+)", ir, re.MULTILINE))
    return Counter({op: n for op, n in ops.items() if op not in ("weight", "reshape")})


class Capture(ExecutionTest):
    def setUp(self):
        if not settings.tool("moe-capture").exists():
            self.skipTest("moe-capture is not built: set MOE_LLAMA_ROOT")
        super().setUp()

    def write(self, name):
        return MODELS[name].write(name, self.new_path(".gguf"))

    def fuse(self, ir):
        return self.tool("moe-opt", self.save_ir(ir), "--moe-fuse")

    @each([*MODELS, "gemma4"])
    def test_every_block_of_the_graph_fuses(self, name):
        model = MODELS.get(name, GEMMA)
        path, blocks = model.write(name, self.new_path(".gguf")), len(model.moe_layers)
        for tokens in (1, 8):
            ir = self.tool("moe-capture", path, f"--tokens={tokens}")
            self.assertGreaterEqual(count_ops(ir)["mul_mat_id"], 2 * blocks)
            fused = self.fuse(ir)
            ops = count_ops(fused)
            sums = re.findall(r"moe\.combine .*: \(tensor<\?x\d+x\d+x", fused)
            self.assertEqual([ops["route"], ops["sort"], len(sums)], [blocks] * 3)
            self.assertEqual(len(re.findall("grouped_matmul.* by ", fused)), 2 * blocks)
            self.assertEqual(ONLY_IN_UNFUSED_BLOCKS & set(ops), set())
            self.assertNotRegex(fused, r'moe\.opaque .*"ffn_moe')

    @each(list(MODELS))
    def test_nothing_is_left_between_the_fused_ops(self, name):
        model = MODELS[name].blocks
        shared = bool(model.shared_width or model.more_tensors)
        # The shared gate's logit and the latent projections are plain products.
        products = 2 + 2 * shared + model.shared_gate + 2 * bool(model.latent)
        ir = self.tool("moe-capture", self.write(name), "--blocks")
        ops = count_ops(self.fuse(ir))
        ops["grouped_matmul"] += ops.pop("mul_mat", 0)
        per_block = {"route": 1, "sort": 1, "combine": 1, "grouped_matmul": products}
        if model.latent:
            # The projection comes between the reduction and the shared expert.
            per_block["combine"] = 2
        if name == "grok":
            per_block["scale"] = 1
        blocks = len(MODELS[name].moe_layers)
        self.assertEqual(ops, {op: blocks * n for op, n in per_block.items()})

    @each(list(MODELS))
    def test_blocks_are_the_imported_ones(self, name):
        model = self.write(name)
        ir = self.tool("moe-capture", model, "--blocks")
        self.assertEqual(count_ops(ir), count_ops(self.tool("moe-import", model)))
        ports = ["x", "router_input"] if name == "smallthinker" else ["x"]
        inputs = {port: self.normal(9, HIDDEN) for port in ports}
        inputs["x"][4] = 0
        for layer in MODELS[name].moe_layers:
            flags = [f"--layer={layer}", f"--weights={model}"]
            captured, imported = (
                self.evaluate("moe-ref", [source, *flags], inputs, ["y", "ids"])
                for source in (self.save_ir(ir), model)
            )
            np.testing.assert_array_equal(captured["ids"], imported["ids"])
            self.assert_close(captured["y"], imported["y"], 1e-7)

    @each(["deepseek2", "gpt-oss", "qwen35moe"])
    def test_blocks_compile_and_run(self, name):
        model = self.write(name)
        ir = self.tool("moe-capture", model, "--blocks")
        compiled = replace(self.compile(ir, 40, weights=model), source=model)
        compiled.check({"x": self.normal(40, HIDDEN)}, tokens=[1], layer=1)

    @each({"known": {}, "known to llama.cpp alone": {"expert_novelty": 1}})
    def test_blocks_refuse_another_model(self, keys):
        def write(**changes):
            blocks = replace(MODELS["llama"].blocks, **changes)
            model = replace(MODELS["llama"], blocks=blocks, keys=keys)
            return model.write("llama", self.new_path(".gguf"))

        own = write()
        compiled = self.compile(self.tool("moe-capture", own, "--blocks"), 1)
        flags = [
            compiled.path,
            "--layer=1",
            "--input",
            self.save(self.normal(1, HIDDEN)),
        ]
        flags += ["--output=y.npy", "--weights"]
        if settings.compile_only():
            self.skipTest("compiled, and not run")
        self.tool("moe-run", *flags, own)
        self.assert_refuses("exps.scale", "moe-run", *flags, write(expert_scales=True))
        self.assert_refuses("used_count is 2, not 3", "moe-run", *flags, write(used=2))

    def test_views_and_strides_are_kept(self):
        ir = self.tool("moe-capture", self.write("deepseek2"))
        self.assertRegex(ir, r'moe.view .* strides \[64, 4\] .*"ffn_moe_topk-1"')
        self.assertRegex(ir, r"moe.view .* offset 1024 strides \[1536, 4\]")
        self.assertIn('moe.opaque "rope"', ir)

    def test_errors(self):
        path = self.write("llama")
        incomplete = WholeModel(MODELS["llama"].blocks, {}).write(
            "llama", self.new_path(".gguf")
        )
        unknown = MODELS["llama"].write("unheard-of", self.new_path(".gguf"))
        escaping = MODELS["llama"].write("\x1b[2J", self.new_path(".gguf"))
        aborts = replace(MODELS["llama"], keys={"expert_used_count": 9})
        for message, arguments in {
            "attn_norm": [incomplete],
            "unheard-of": [unknown],
            r"^[^\x1b]*\\x1b\[2J[^\x1b]*$": [escaping],
            "gave up.*n_expert_used": [aborts.write("llama", self.new_path(".gguf"))],
            "--tokens is 0": [path, "--tokens=0"],
            "No such file": ["missing.gguf"],
        }.items():
            self.assert_refuses(message, "moe-capture", *arguments, "-o", "graph.mlir")

    def test_whole_graph_is_not_compiled(self):
        graph = self.save_ir(self.tool("moe-capture", self.write("llama")))
        flags = ["--target=cpu", "--max-tokens=4", "-o", "a.moe"]
        self.assert_refuses("opaque", "moe-compile", graph, *flags)
