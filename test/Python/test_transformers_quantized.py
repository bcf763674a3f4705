"""Checkpoints whose experts stay quantised, beside transformers' expansion of them."""

import json
import os
import re
from unittest import mock

import numpy as np
from tiny_models import (
    GPT_OSS,
    QWEN3,
    TransformersTest,
    experts_of,
    torch,
    transformers,
)

import moec
from moec._experts import graph
from moec_testing.checkpoint_formats import Fp8, Mxfp4
from moec_testing.safetensors_writer import store_floats, write_folder
from moec_testing.testcase import each

BLOCKS = Fp8((32, 32))
LFM2 = (
    "lfm2_moe",
    {"num_experts": 8, "num_dense_layers": 0, "layer_types": ["full_attention"] * 2},
)
KINDS = {"fp8": (QWEN3, BLOCKS), "mxfp4": (GPT_OSS, Mxfp4())}


class Quantized(TransformersTest):
    def write(self, family, storage):
        """Quantises the experts and, in FP8, the attention too. On a GPU that
        would take kernels from the Hub."""
        import safetensors.torch

        model, floats = self.build(*family), self.new_path("")
        model.save_pretrained(floats)
        rng, tensors = np.random.default_rng(0), {}
        for name, tensor in safetensors.torch.load_file(
            floats / "model.safetensors"
        ).items():
            if self.on_gpu and "self_attn" in name:
                tensors[name] = store_floats(tensor.numpy(), "F32")[0]
            elif isinstance(storage, Fp8) and re.search(
                r"(_proj|\.w\d)\.weight$", name
            ):
                made = storage.make(name, tensor.shape, rng)[0]
                tensors |= {re.sub("_scale$", "_scale_inv", k): made[k] for k in made}
            elif name.endswith("_proj"):
                tensors |= storage.make(name, tensor.mT.shape, rng)[0]
            else:
                tensors[name] = store_floats(tensor.numpy(), "F32")[0]
        config = json.loads((floats / "config.json").read_text())
        config["quantization_config"] = storage.config()
        if self.on_gpu:
            kept = [name for name, _ in model.named_modules() if "self_attn" in name]
            config["quantization_config"]["modules_to_not_convert"] = [*kept, "lm_head"]
        return write_folder(self.new_path(""), config, tensors)

    def load(self, folder, implementation="moec", **options):
        return transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            experts_implementation=implementation,
            dtype=torch.float32,
            device_map=self.device,
            **options,
        )

    def expand(self, folder, storage, implementation="eager"):
        kind = "FineGrainedFP8Config" if isinstance(storage, Fp8) else "Mxfp4Config"
        settings = getattr(transformers, kind)(dequantize=True)
        model = self.load(folder, implementation, quantization_config=settings)
        # On a GPU, transformers 5.17 expands MXFP4 to bf16, whatever the dtype.
        return model.float() if self.on_gpu else model

    def logits(self, model):
        return model(torch.arange(9, device=self.device)[None]).logits

    @each(KINDS)
    def test_at_their_size_in_the_file(self, kind):
        folder = self.write(*kind)
        model, expanded = self.load(folder), self.expand(folder, kind[1])
        for module, twin in zip(experts_of(model), experts_of(expanded), strict=True):
            held = sum(each.nbytes for each in module.parameters())
            self.assertLess(held, 0.3 * sum(each.nbytes for each in twin.parameters()))
            inputs = self.routed(9)
            self.assert_near(module(*inputs), twin(*inputs), 3e-2)
            self.assertIsNotNone(module._moec.packing)
        self.assert_near(self.logits(model), self.logits(expanded), 5e-2)

    @each(KINDS)
    def test_gradients_pass_through(self, kind):
        self.need_own_loading()
        folder = self.write(*kind)
        x, *routing = self.routed(9)
        found = []
        with torch.enable_grad(), self.falls_back("no gradients"):
            for model in (self.load(folder), self.expand(folder, kind[1])):
                given = x.clone().requires_grad_()
                experts_of(model)[0](given, *routing).square().sum().backward()
                found.append(given.grad)
        self.assert_near(*found)

    @each(KINDS)
    def test_expansion_on_request(self, kind):
        folder = self.write(*kind)
        model = self.expand(folder, kind[1], "moec")
        self.assertEqual(experts_of(model)[0].down_proj.dtype, torch.float32)
        self.assert_near(self.logits(model), self.logits(self.expand(folder, kind[1])))

    def test_fp8_activations_on_request(self):
        folder = self.write(QWEN3, BLOCKS)

        def flags(value):
            with (
                mock.patch.dict(os.environ, MOE_FP8_ACTIVATIONS=value),
                mock.patch.object(
                    graph, "compile_cached", wraps=graph.compile_cached
                ) as spy,
            ):
                self.logits(self.load(folder))
            return spy.call_args.args

        self.assertIn("--gemm=fp8", flags("1"))
        self.assertNotIn("--gemm=fp8", flags(""))
        with self.assertRaisesRegex(ValueError, "must be 0 or 1, but is 'yes'"):
            flags("yes")

    @each(KINDS)
    def test_no_other_implementation(self, kind):
        self.need_own_loading()
        model = self.load(self.write(*kind))
        with self.refuses("kept quantised for moec; load the model again"):
            model.set_experts_implementation("eager")

    def need_own_loading(self):
        if self.on_gpu:
            self.skipTest("on a GPU, transformers may keep FP8 by itself")

    def test_a_change_of_the_scales(self):
        module = experts_of(self.load(self.write(GPT_OSS, Mxfp4())))[0]
        module.down_proj_bias.zero_()
        inputs = self.routed(9)
        before = module(*inputs)
        module.down_proj_scales += 1
        self.assert_near(module(*inputs), 2 * before)

    def test_saving_mxfp4(self):
        model, folder = self.load(self.write(GPT_OSS, Mxfp4())), self.new_path("")
        logits = self.logits(model)
        model.save_pretrained(folder)
        self.assertTrue(torch.equal(self.logits(self.load(folder)), logits))

    def test_fp8_beside_expanded_layers_is_not_saved(self):
        self.need_own_loading()
        model = self.load(self.write(QWEN3, BLOCKS))
        with self.assertRaisesRegex(ValueError, "not serializable"):
            model.save_pretrained(self.new_path(""))

    @each(KINDS)
    def test_discarding(self, kind):
        model = self.load(self.write(*kind))
        logits = self.logits(model)
        moec.transformers.discard_originals(model)
        self.assertTrue(torch.equal(self.logits(model), logits))

    def test_fp8_is_not_cast(self):
        self.need_own_loading()
        model = self.load(self.write(QWEN3, BLOCKS))
        logits = self.logits(model)
        with self.refuses("kept in FP8; load the model with that dtype"):
            model.to(torch.bfloat16)
        self.assertTrue(torch.equal(self.logits(model.to("cpu")), logits))

    @each(
        {
            "ragged blocks": (QWEN3, Fp8((64, 64))),
            "no blocks": (QWEN3, Fp8(None)),
            "a model that they do not fit": (LFM2, BLOCKS),
        }
    )
    def test_fp8_experts_that_are_expanded(self, kind):
        self.need_own_loading()
        folder, storage = self.write(*kind), kind[1]
        model = self.load(folder)
        self.assertEqual(experts_of(model)[0].down_proj.dtype, torch.float32)
        self.assert_near(self.logits(model), self.logits(self.expand(folder, storage)))
