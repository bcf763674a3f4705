"""llama.cpp gives the same logits with the plug-in as without."""

import ctypes
import os
import re
from dataclasses import replace

import numpy as np
from llama_case import (
    ARCHITECTURES,
    DEVICE,
    ON_CUDA,
    ON_VULKAN,
    ROUTED,
    USUAL,
    LlamaTest,
    dequantize,
    tiny,
    tiny_q4_k,
    whole_blocks,
)

from moec_testing import qwen3, settings
from moec_testing.formats import FORMATS
from moec_testing.models import REAL_SHAPES, MoeModel
from moec_testing.testcase import each

# As PTX, which later cards run too.
AS_SM_75 = 'export MOE_PTXAS=; exec "$REAL" "$1" --target sm_75 $4 $5 $6 "$7"'


def without_close_choices(contents, used):
    """Among many experts, the last that a token chooses may lead by less than a
    GPU's rounding. Such tokens get the embedding of another."""
    metadata, tensors = contents
    embeddings = tensors["token_embd.weight"]
    rows = whole_blocks(embeddings).reshape(embeddings.shape[0], -1)
    values = dequantize(replace(embeddings, blocks=rows.ravel())).blocks
    x = values.view(np.float32).reshape(embeddings.shape)[:, :ROUTED]
    is_clear = np.ones(len(x), bool)
    for name, router in tensors.items():
        if name.endswith("ffn_gate_inp.weight"):
            weights = whole_blocks(router).view(np.float32).reshape(router.shape)
            logits = np.sort(x @ weights[:, :ROUTED].T)
            lead = logits[:, -used] - logits[:, -used - 1]
            is_clear &= lead > 0.02 * logits.std(axis=1)
    rows[~is_clear] = np.resize(rows[is_clear], rows[~is_clear].shape)
    changed = replace(embeddings, blocks=rows.ravel())
    return metadata, tensors | {"token_embd.weight": changed}


class Logits(LlamaTest):
    @each(ARCHITECTURES)
    def test_architecture(self, name):
        model = tiny(name)
        # ggml-vulkan rounds a prompt's router to f16.
        if ON_VULKAN:
            model = without_close_choices(model, model[0][f"{name}.expert_used_count"])
        run = self.compare(model)
        self.assertRegex(run.log, f"{DEVICE}: took (layers 0-[13]|layer 1)\n")
        self.assertNotIn("to ggml", run.log)

    def test_merged_gate_and_up(self):
        run = self.compare(tiny("qwen35moe", merged_gate_up=True))
        self.assertIn("took layers 0-1", run.log)

    def test_layers_of_different_types(self):
        run = self.compare(tiny_q4_k())
        self.assertIn("took layers 0-1", run.log)

    @each(list(FORMATS) if settings.full_matrices() else ["iq2_xs", "q2_k", "f8_e4m3"])
    def test_type(self, name):
        library = ctypes.CDLL(os.environ["MOE_GGML_LIBRARY"])
        decoder = "dequantize_row_" + name.replace("_k", "_K")
        if FORMATS[name].is_quantized and not hasattr(library, decoder):
            self.skipTest("this ggml lacks the type")
        if ON_VULKAN and name == "f8_e4m3":
            self.skipTest("ggml-vulkan leaves this type to the CPU")
        blocks = MoeModel(
            layers=2, formats={"blk.0.ffn_down": name, "blk.1.ffn_up": name}
        )
        metadata, tensors = qwen3.q4_k_m(blocks, vocabulary=64)
        experts = {n: t for n, t in blocks.tensors().items() if "_exps" in n}
        run = self.compare((metadata, tensors | experts))
        self.assertRegex(run.log, "took layers? 0")
        self.assertNotIn("to ggml", run.log)

    def test_an_overridden_expert_count_is_obeyed(self):
        run = self.compare(tiny("llama"), ["experts-used=4", *USUAL])
        self.assertIn("took layers 0-1", run.log)

    def test_batches_that_want_few_logits_or_none(self):
        steps = ["batch=16", "threads=2", "prefill=50", "prefill=17", "generate=20"]
        run = self.compare(tiny("llama"), steps)
        self.assertNotIn("to ggml", run.log)

    def test_a_batch_longer_than_an_artifact_takes(self):
        run = self.compare(tiny("llama"), ["batch=4700", "prompt=4700"])
        self.assertNotIn("to ggml", run.log)

    def test_two_contexts_at_once_and_a_second_model(self):
        steps = ["generate-twice=12", "close", "load-mode=none", "prompt=20"]
        self.assertNotIn("to ggml", self.compare(tiny("llama"), steps).log)

    def test_full_width(self):
        if not ON_CUDA:
            self.skipTest("a model of full width takes minutes on a CPU")
        blocks = replace(REAL_SHAPES["qwen3-30b-a3b"], layers=2)
        steps = ["batch=512", "warm-up", "prompt=600", "generate=64"]
        model = without_close_choices(qwen3.q4_k_m(blocks, 4096), blocks.used)
        run = self.compare(model, steps, GGML_CUDA_GRAPH_DEBUG="1")
        self.assert_log(run, "took layers 0-1", "generate", "graph warmup complete")

    def test_ggmls_streams_are_kept(self):
        if not ON_CUDA:
            self.skipTest("only ggml-cuda has streams")
        steps = ["prompt=8", "generate=24", "prompt=8", "generate=8"]
        # Stock with this variable is itself wrong on this model, so it runs without.
        ours = self.compare(tiny_q4_k(), steps, GGML_CUDA_GRAPH_OPT="1")
        self.assertIn("took layers 0-1", ours.log)
        forks = set(re.findall("streams at (.*)", ours.log))
        self.assertEqual(forks, {"attn_norm-0", "attn_norm-1"})

    def test_more_devices_than_gpus(self):
        if not ON_CUDA:
            self.skipTest("only ggml-cuda has virtual devices")
        self.environment["GGML_CUDA_DEVICES"] = "3"
        run = self.compare(tiny_q4_k())
        self.assertIn("CUDA1: took layer 1", run.log)
        self.assertNotIn("to ggml", run.log)

    def test_the_layout_of_sm_75(self):
        """It has a scale for each row, so even Q8_0 grows."""
        if not ON_CUDA:
            self.skipTest("sm_75 is a GPU")
        compiler = self.write_compiler(AS_SM_75)
        cache = str(self.folder / "cache")
        run = self.compare(tiny("llama"), MOE_COMPILER=compiler, MOE_CACHE=cache)
        self.assertIn("took layers 0-1", run.log)
