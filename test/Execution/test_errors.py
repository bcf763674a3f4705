"""Bad input gets a message that names the cause, exit status 1 and no output."""

from dataclasses import replace

import numpy as np

from moec_testing import settings
from moec_testing.execution import ExecutionTest
from moec_testing.gguf_writer import Tensor
from moec_testing.models import MoeModel

MODEL = MoeModel(hidden=64, width=32)


class Errors(ExecutionTest):
    def write(self, model=MODEL, tensors=None):
        return model.write(self.new_path(".gguf"), tensors)

    def truncate(self, path):
        copy = self.new_path(path.suffix)
        copy.write_bytes(path.read_bytes()[:-100])
        return copy

    def assert_run_refuses(self, message, compiled, *flags, **changes):
        options = {
            "weights": compiled.weights,
            "layer": 0,
            "input": self.save(self.normal(4, 64)),
            "output": "y.npy",
        } | changes
        flags += tuple(f"--{k.replace('_', '-')}={v}" for k, v in options.items())
        self.assert_refuses(message, "moe-run", compiled.path, *flags)

    def test_bad_models(self):
        four_experts = Tensor.random("q8_0", (4, 32, 64), self.rng)
        for message, model in {
            "missing.gguf.*No such file": "missing.gguf",
            "truncated": self.truncate(self.write()),
            "architecture 'gpt2'": self.write(replace(MODEL, architecture="gpt2")),
            r"blk\.0\.ffn_up_exps\.weight.*\[4, 32, 64\].*\[8, 32, 64\]": self.write(
                tensors={"blk.0.ffn_up_exps.weight": four_experts}
            ),
        }.items():
            flags = [f"--target={settings.target()}", "--max-tokens=4", "-o", "a.moe"]
            self.assert_refuses(message, "moe-compile", model, *flags)

    def test_bad_inputs(self):
        compiled = self.compile(MODEL, 4)
        for message, x in {
            r"\[4, 63\].*\[T, 64\]": self.save(self.normal(4, 63)),
            r"\[63\].*\[T, 64\]": self.save(self.normal(63)),
            "too many tokens: 5.*4": self.save(self.normal(5, 64)),
            "<i8.*float32": self.save(np.zeros((4, 64), np.int64)),
            "truncated": self.truncate(self.save(self.normal(4, 64))),
            "not a .npy file": compiled.weights,
            "missing.npy.*No such file": "missing.npy",
        }.items():
            self.assert_run_refuses(message, compiled, input=x)
        self.assert_run_refuses("no layer 3", compiled, layer=3)

    def test_bad_routing(self):
        compiled = self.compile(MODEL, 4, external=True)
        weights = self.save(self.normal(4, 2))
        self.assert_run_refuses("ids is missing", compiled, route_weights=weights)
        for message, ids in {
            r"\[4, 3\].*\[T, 2\]": np.zeros((4, 3), np.int32),
            "3 tokens.*4": np.zeros((3, 2), np.int32),
            "<f4.*integers": self.normal(4, 2),
        }.items():
            self.assert_run_refuses(
                message, compiled, route_weights=weights, ids=self.save(ids)
            )

    def test_weights_that_do_not_match(self):
        compiled = self.compile(MODEL, 4)
        for message, weights in {
            "_exps.weight is q4_0.*q8_0": self.write(replace(MODEL, weights="q4_0")),
            r"_exps.weight is q8_0 \[8, 64, 64\]": self.write(replace(MODEL, width=64)),
            "no tensor 'blk.0": self.write(replace(MODEL, layers=2, dense_layers=1)),
            "olmoe, not qwen3moe": self.write(replace(MODEL, architecture="olmoe")),
            "truncated": self.truncate(compiled.weights),
        }.items():
            self.assert_run_refuses(message, compiled, weights=weights)

    def test_bad_artifacts(self):
        compiled = self.compile(MODEL, 4)
        damaged = bytearray(compiled.path.read_bytes())
        damaged[len(damaged) // 2] ^= 1
        (self.folder / "damaged.moe").write_bytes(damaged)
        for message, path in {
            "truncated": self.truncate(compiled.path),
            "checksum": self.folder / "damaged.moe",
            "not a moec artifact": compiled.weights,
        }.items():
            self.assert_run_refuses(message, replace(compiled, path=path))

    def test_one_unwritable_output_leaves_the_other_alone(self):
        compiled = self.compile(MODEL, 4)
        (self.folder / "y.npy").write_text("an earlier result")
        self.assert_run_refuses("nowhere/ids", compiled, output_ids="nowhere/ids.npy")

    def test_no_gpu(self):
        model, x = self.write(), self.save(self.normal(1, 64))
        self.tool(
            "moe-compile", model, "--target=sm_90a", "--max-tokens=1", "-o", "a.moe"
        )
        flags = ["--weights", model, "--layer", 0, "--input", x, "--output", "y.npy"]
        hidden = {
            "CUDA_VISIBLE_DEVICES": "",
            "HIP_VISIBLE_DEVICES": "-1",
            "MOE_EXECUTOR": "",
        }
        self.assert_refuses("no GPU", "moe-run", "a.moe", *flags, environment=hidden)
