"""The base of tests that run real llama.cpp with and without the plug-in."""

import ctypes
import os
import re
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from moec_testing import executor, lavapipe, qwen3, settings
from moec_testing.formats import FORMATS
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest

sys.path.append(str(Path(__file__).parents[1] / "Capture"))
from whole_models import GEMMA, HEAD, MODELS

LIBRARIES = settings.tool("").parent / "lib"
PLUGIN = LIBRARIES / "libggml-moec.so"
FAKE_GPU = LIBRARIES / "libmoe-test-fake-gpu.so"
DRIVER = settings.tool(os.environ.get("MOE_LLAMA_DRIVER", "moe-test-llama"))
INSTALLATION = Path(os.environ.get("MOE_GGML_LIBRARY", "lib/")).parent.parent
ON_GPU = settings.target() != "cpu"
ON_VULKAN = settings.is_vulkan()
ON_CUDA = ON_GPU and not ON_VULKAN
DEVICE = "Vulkan0" if ON_VULKAN else "CUDA0" if ON_CUDA else "CPU"
HIDDEN_GPUS = {} if ON_VULKAN else {"GGML_DISABLE_VULKAN": "1"}
if not ON_CUDA:
    HIDDEN_GPUS["CUDA_VISIBLE_DEVICES"] = ""
USUAL = ["warm-up", "prompt=40", "generate=12"]
LACKS_SETTING = 77

# The part of the hidden state that the routers read, and that no layer changes.
ROUTED = 16

# llama.cpp cannot run the tiny nemotron, which has no recurrent layer.
ARCHITECTURES = [name for name in [*MODELS, "gemma4"] if name != "nemotron_h_moe"]


def tiny(architecture, **changes):
    """Metadata and tensors. Norms of 1 give the experts a say in the logits."""
    model = MODELS.get(architecture, GEMMA)
    keys = {"feed_forward_length": changes["width"]} if "width" in changes else {}
    blocks = replace(model.blocks, **changes)
    model = replace(model, blocks=blocks, keys=model.keys | keys)
    metadata, tensors = model.contents(architecture)
    # These two run only if each kind of attention occurs.
    if architecture == "gemma4":
        metadata["gemma4.attention.sliding_window_pattern"] = [True, False]
        tensors["rope_freqs.weight"] = Tensor.of(np.ones(HEAD // 2))
    if architecture == "llama4":
        metadata["llama4.block_count"] = 4
        tensors |= {
            name.replace("blk.0", "blk.2").replace("blk.1", "blk.3"): tensor
            for name, tensor in tensors.items()
        }
    for name, tensor in tensors.items():
        if name.endswith("norm.weight"):
            tensors[name] = Tensor.of(np.ones(tensor.shape))
    return metadata, tensors


def whole_blocks(tensor):
    return np.resize(np.asarray(tensor.blocks).view(np.uint8), tensor.size)


def with_steady_routing(tensors):
    """Rounding could tip a token's choice of experts, and so change its logits
    more than any bound should allow. Here the choice depends on the token alone."""
    steady = dict(tensors)
    for name, tensor in tensors.items():
        if re.search(r"\.ffn_gate_inp\.weight(.lora_a)?$", name):
            values = whole_blocks(tensor).view(np.float32).reshape(tensor.shape)
            values[..., ROUTED:] = 0
            steady[name] = Tensor.of(values * (tensor.shape[-1] / ROUTED) ** 0.5)
        elif re.search(r"\.(attn_output|ssm_out|ffn_down\w*)\.(weight|bias)$", name):
            shape = tensor.shape[:-1] if name.endswith("weight") else tensor.shape
            rows = whole_blocks(tensor).reshape(*shape, -1)
            rows[..., :ROUTED, :] = 0
            steady[name] = replace(tensor, blocks=rows.ravel())
    return steady


def dequantize(tensor):
    """With ggml's own decoder."""
    form = tensor.format
    if not form.is_quantized:
        return tensor
    blocks = np.ascontiguousarray(tensor.blocks)
    values = np.empty(blocks.size // form.block_bytes * form.block_size, np.float32)
    library = ctypes.CDLL(os.environ["MOE_GGML_LIBRARY"])
    decode = library["dequantize_row_" + form.name.replace("_k", "_K")]
    decode(blocks.ctypes, values.ctypes, ctypes.c_int64(values.size))
    return Tensor(FORMATS["f32"], tensor.shape, values.view(np.uint8))


@dataclass(frozen=True)
class Run:
    logits: np.ndarray
    numbers: list
    log: str


def tiny_q4_k():
    """ggml repacks Q4_K itself on the CPU."""
    return qwen3.q4_k_m(MoeModel(layers=2), vocabulary=64)


def splittable():
    """Each of two devices gets a key head, and whole blocks of each expert."""
    return qwen3.q4_k_m(MoeModel(layers=2, hidden=1024, width=512), vocabulary=64)


def has_backend(name):
    return any(Path(os.environ["MOE_GGML_LIBRARY"]).parent.glob(f"libggml-{name}.so*"))


class LlamaTest(ToolTest):
    on_gpu = ON_GPU

    def setUp(self):
        if not DRIVER.exists():
            which = "SECOND_" if DRIVER.name.endswith("second") else ""
            self.skipTest(f"there is no llama.cpp: set MOE_LLAMA_{which}ROOT")
        if not os.environ.get("MOE_GGML_LIBRARY"):
            self.skipTest("MOE_GGML_LIBRARY does not name libggml-base")
        if ON_GPU and not has_backend(name := "vulkan" if ON_VULKAN else "cuda"):
            self.skipTest(f"this llama.cpp is built without ggml-{name}")
        super().setUp()
        if ON_VULKAN and settings.uses_executor():
            lavapipe.attach(self)
            # ggml passes over a device that is the CPU, unless it is named.
            self.environment["GGML_VK_VISIBLE_DEVICES"] = "0"
        elif ON_GPU and (reason := settings.why_no_gpu()):
            self.skipTest(reason)
        self.environment |= HIDDEN_GPUS | {"GGML_NO_BACKTRACE": "1"}
        self.environment["MOE_CACHE"] = os.environ["MOE_TEST_SHARED_CACHE"]
        # Its verdict on a tiny model would depend on the machine's load.
        self.environment["MOE_NO_TRIAL"] = "1"

    def need_idle_gpu(self):
        if ON_GPU and not os.environ.get("MOE_GPU_IS_IDLE"):
            self.skipTest("others' GPU memory would count: set MOE_GPU_IS_IDLE and -n0")

    def write(self, contents):
        self.vocabulary = contents[1]["token_embd.weight"].shape[0]
        return write_gguf(self.new_path(".gguf"), *contents)

    def write_compiler(self, script):
        """A shell script in which $REAL is moe-compile."""
        path = self.new_path(".sh")
        real = shlex.quote(str(settings.tool("moe-compile")))
        path.write_text(f"#!/bin/sh\nREAL={real}\n{script}\n")
        path.chmod(0o755)
        return str(path)

    def launch(self, model, logits, steps, variables):
        place = ["gpu-layers=99"] if self.on_gpu else []
        return self._launch([DRIVER, model, logits, *place, *steps], variables)

    def stock(self, model, steps=USUAL, **variables):
        path = self.new_path(".bin")
        done = self.launch(model, path, steps, variables)
        if done.returncode == LACKS_SETTING:
            self.skipTest(done.stderr.splitlines()[-1])
        self.assertEqual(done.returncode, 0, self._describe(done))
        logits = np.fromfile(path, np.float32).reshape(-1, self.vocabulary)
        self.assertTrue(np.isfinite(logits).all(), done.stderr)
        return Run(logits, [float(n) for n in done.stdout.split()], done.stderr)

    def plugged(self, model, steps=USUAL, **variables):
        return self.stock(model, steps, **{"LD_PRELOAD": str(PLUGIN)} | variables)

    def compare(self, contents, steps=USUAL, options=(), **variables):
        """The plug-in's logits are as near as stock's to those that stock gives
        with the experts in f32, and without `options`."""
        metadata, tensors = contents = contents[0], with_steady_routing(contents[1])
        floats = {n: dequantize(t) if "_exps." in n else t for n, t in tensors.items()}
        exact = self.stock(self.write((metadata, floats)), steps).logits
        steps = [*options, *steps]
        stock = self.stock(self.write(contents), steps)
        ours = self.plugged(self.write(contents), steps, **variables)

        def errors(run):
            difference = np.linalg.norm(run.logits - exact, axis=1)
            return difference / np.linalg.norm(exact, axis=1)

        allowed, found = errors(stock), errors(ours)
        story = f"stock {allowed.round(4)}\nplug-in {found.round(4)}\n{ours.log}"
        # For a few tokens ggml-vulkan rounds nothing, where moec may take a GEMM.
        allowed = allowed.clip(min=2**-9 * ON_VULKAN)
        typical = np.median(allowed)
        self.assertLess(allowed.max(), 0.05, story)
        self.assertLessEqual(np.median(found), 1.25 * typical, story)
        self.assertLessEqual(found.max(), 2 * allowed.max(), story)
        if "took" in ours.log:
            self.assertFalse(np.array_equal(ours.logits, stock.logits), story)
        return ours

    def assert_is_stock(self, model, reason, steps=USUAL, **variables):
        ours = self.plugged(model, steps, **variables)
        self.assertRegex(ours.log, f"moec: .*to ggml: .*{reason}")
        self.assertNotIn("took", ours.log)
        self.assert_same_bits(ours.logits, self.stock(model, steps).logits)
        return ours

    def assert_log(self, run, *patterns):
        """The patterns match in this order."""
        self.assertRegex(run.log, "(?s)" + ".*".join(patterns))


class GpuTest(LlamaTest):
    """Runs on the target if that is a GPU, and else on FakeGpu.cpp."""

    on_gpu = True
    fake_target = "sm_80"

    def setUp(self):
        super().setUp()
        if ON_VULKAN:
            self.skipTest("on Vulkan, experts in host memory stay with ggml")
        if ON_GPU:
            return
        if has_backend("cuda"):
            self.skipTest("the fake GPU cannot stand beside ggml's own CUDA back end")
        executor.attach(self, self.fake_target)
        if not FAKE_GPU.exists():
            self.skipTest(f"{FAKE_GPU} is not built; it needs MOE_LLAMA_ROOT")
        # The executor needs the IR of all that the tests' cache holds.
        kernels = Path(self.environment["MOE_CACHE"], "kernels")
        kernels.mkdir(exist_ok=True)
        self.environment["MOE_DUMP_KERNELS"] = str(kernels)
        self.environment["GGML_BACKEND_PATH"] = str(FAKE_GPU)
