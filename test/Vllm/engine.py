"""Builds and loads vLLM's own MoE layer, from a package that lacks its kernels."""

import contextlib
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
os.environ |= {"VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1"}
sys.path += filter(None, [os.environ.get("MOE_VLLM_FOLDER")])

import numpy as np
import safetensors.torch
import torch
from vllm import config as configs
from vllm import distributed
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers import quantization
from vllm.model_executor.layers.fused_moe import FusedMoEFactory
from vllm.model_executor.layers.fused_moe.experts import cpu_moe
from vllm.model_executor.model_loader import utils as loading
from vllm.platforms import current_platform

import moec_vllm
from moec_testing.checkpoints import BLOCK

NAME = BLOCK + "experts"
CPU = torch.device("cpu")
SETTINGS = mock.Mock(quantization=None, word_embeddings_untied_by_checkpoint=False)
FOLDER = tempfile.TemporaryDirectory(prefix="moec-test-")
os.environ["MOE_CACHE"] = f"{FOLDER.name}/cache"

_COMPRESSED = "compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_"
_METHODS = [
    *("fp8", "modelopt", "mxfp4", "auto_gptq", "auto_awq", "moe_wna16"),
    *(_COMPRESSED + end for end in ("wna16", "w4a4_nvfp4", "w8a8_fp8", "w8a8_mxfp8")),
    _COMPRESSED + "w4a4_mxfp4",
]


def own_kernel(y, x, up, down, up_bias, down_bias, weights, ids, *_):
    """Stands in for vLLM's kernel for floats."""
    y.zero_()
    for expert in range(len(up)):
        gate, inner = (x.float() @ up[expert].float().T).chunk(2, -1)
        rows = (torch.nn.functional.silu(gate) * inner) @ down[expert].float().T
        y += rows * (weights * (ids == expert)).sum(-1, keepdim=True)


def _stand_in_for_kernels():
    """A quantised method refuses to be built unless this machine has its kernels."""
    chosen = (mock.Mock(), mock.Mock(is_monolithic=lambda: False))
    for name in _METHODS:
        module = importlib.import_module(f"{quantization.__name__}.{name}")
        for member in vars(module):
            if member.startswith("select_") and member.endswith("_moe_backend"):
                setattr(module, member, lambda *_, **__: chosen)
            if member.startswith("check_moe_marlin_supports"):
                setattr(module, member, lambda *_, **__: True)
    type(current_platform).check_and_update_config = lambda *_: None
    cpu_moe.CPUUnquantizedExperts._supports_activation = staticmethod(lambda _: True)
    cpu_moe.cpu_prepack_moe_weight = lambda weight, _: weight.clone()
    cpu_moe.cpu_fused_moe = own_kernel
    sys.modules["vllm_gguf_plugin.ops"] = mock.Mock()


def start(folder=FOLDER.name, rank=0, ranks=1):
    _stand_in_for_kernels()
    torch.set_num_threads(1)
    with mock.patch.dict(os.environ, MOE_VLLM="1"):
        moec_vllm.register()
    with configs.set_current_vllm_config(configs.VllmConfig()):
        meeting = f"file://{folder}/ranks"
        distributed.init_distributed_environment(ranks, rank, meeting, rank, "gloo")
        distributed.initialize_model_parallel(ranks)


def tensors_of(model):
    """The experts' tensors, under the names that the layer gets."""
    with tempfile.TemporaryDirectory() as folder:
        (path,) = model.write(Path(folder, "model")).glob("*.safetensors")
        tensors = safetensors.torch.load_file(path)
        return {
            name.removeprefix(NAME + "."): tensor.clone()
            for name, tensor in tensors.items()
            if name.startswith(NAME + ".") and not name.endswith("g_idx")
        }


def quantization_of(model):
    stated = json.loads(json.dumps(model.config.get("quantization_config")))
    if not stated:
        return None
    name = {"gptq": "auto_gptq", "awq": "auto_awq", "modelopt": "modelopt_fp4"}.get(
        stated["quant_method"], stated["quant_method"]
    )
    defaults = {"activation_scheme": "dynamic", "desc_act": False, "zero_point": True}
    for group in stated.get("config_groups", {}).values():
        weights = group["weights"]
        if (weights["type"], weights["num_bits"]) == ("float", 8):
            how = {} if weights["strategy"] == "group" else {"strategy": "token"}
            if not how:
                weights["scale_dtype"] = "torch.uint8"
            group["input_activations"] = weights | how | {"dynamic": True}
    kind = quantization.get_quantization_config(name)
    return kind.from_config(defaults | {"ignore": []} | stated)


class Block(torch.nn.Module):
    """The routed experts of a `Checkpoint`."""

    def __init__(self, model, mode="always", config=None, longest=16, **options):
        super().__init__()
        self.config, self._mode = config or configs.VllmConfig(), mode
        self.config.scheduler_config.max_num_batched_tokens = longest
        options = {"params_dtype": torch.bfloat16, **options}
        options.setdefault("quant_config", quantization_of(model))
        sizes = (model.experts, model.used, model.hidden, model.width)
        with configs.set_current_vllm_config(self.config):
            self.runner = FusedMoEFactory(*sizes, prefix=NAME, **options)

    @property
    def layer(self):
        return self.runner.routed_experts

    def load_weights(self, tensors):
        loaded = self.layer.load_weights(dict(tensors).items())
        return {f"runner.routed_experts.{name}" for name in loaded}

    @contextlib.contextmanager
    def loading(self):
        with (
            mock.patch.dict(os.environ, MOE_VLLM=self._mode),
            configs.set_current_vllm_config(self.config),
        ):
            yield

    def finish(self):
        with self.loading():
            loading.process_weights_after_loading(self, SETTINGS, CPU)
        return self

    def load(self, model):
        self.load_weights(tensors_of(model))
        return self.finish()

    def forward(self, x, logits):
        with torch.no_grad(), set_forward_context(None, self.config):
            return self.runner(x, logits)


def inputs_for(model, tokens=9, dtype=torch.bfloat16):
    generator = torch.Generator().manual_seed(tokens)
    x = torch.randn(tokens, model.hidden, generator=generator).to(dtype)
    return x, torch.randn(tokens, model.experts, generator=generator)


def expected(model, x, logits):
    chosen = logits.double().topk(model.used)
    weights, ids = chosen.values.softmax(-1).numpy(), chosen.indices.numpy()
    return model.routed(x.double().numpy(), ids, weights).astype(np.float32)
