"""Folders as downloads leave them, and damaged safetensors files."""

import json
import struct

import numpy as np

from moec_testing.checkpoint_formats import Floats
from moec_testing.checkpoints import BLOCK, Checkpoint
from moec_testing.safetensors_writer import (
    INDEX,
    Stored,
    join_safetensors,
    split_safetensors,
)
from moec_testing.testcase import ToolTest, each

SECOND = "model-00002-of-00003.safetensors"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 99\n"
ROUTER = BLOCK + "gate.weight"

ENTRIES = {
    "no type": ({"dtype": 3}, "lacks a valid dtype"),
    "negative extent": ({"shape": [-4, -64]}, "lacks a valid"),
    "wrapping extent": ({"shape": [2**64 - 1]}, "lacks a valid"),
    "wrapping product": ({"shape": [2**62 + 64, 4]}, "but has 512 bytes"),
    "other size": ({"shape": [4, 65]}, r"BF16 \[4, 65\], but has 512 bytes"),
    "backwards": ({"data_offsets": [512, 0]}, "lacks a valid"),
    "one offset": ({"data_offsets": [0]}, "lacks a valid"),
    "beyond": ({"data_offsets": [2**62, 2**62 + 512]}, "ends at byte"),
    "shifted": ({"data_offsets": [2, 514]}, "follows a gap"),
    "integers": ({"dtype": "I16"}, "of type I16; expected BF16 or F16 or F32"),
    "unknown type": ({"dtype": "F3"}, "of type F3"),
}

CONTENTS = {
    "empty": (lambda _: b"", "is empty"),
    "pointer": (lambda _: POINTER, "Git LFS pointer.*git lfs pull"),
    "other file": (lambda _: b"PK\3\4" * 9, "not a safetensors file"),
    "cut in the header": (lambda good: good[:50], "truncated"),
    "cut in the data": (lambda good: good[:-1], "truncated: tensor"),
    "longer": (lambda good: good + b"abc", "3 bytes follow its last tensor"),
    "header size": (lambda good: struct.pack("<Q", 2**60) + good[8:], str(2**60)),
    "broken header": (lambda good: good.replace(b":", b";", 1), "invalid JSON"),
}


class Folders(ToolTest):
    def setUp(self):
        super().setUp()
        self.model = Checkpoint(hidden=64, width=32)

    def write(self, shards=1):
        return self.model.write(self.new_path(""), shards)

    def check(self, folder):
        x = self.normal(3, 64)
        actual = self.evaluate("moe-ref", [folder], {"x": x}, ["y"])
        self.assert_close(actual["y"], self.model.forward(x)["y"], 1e-6)

    def refuses(self, message, path):
        self.assert_refuses(message, "moe-import", path, "-o", "a.mlir")

    def test_hub_cache(self):
        blobs = self.write(shards=3).rename(self.folder / "blobs")
        snapshot = self.folder / "snapshots" / "0a1b"
        snapshot.mkdir(parents=True)
        for number, file in enumerate(sorted(blobs.iterdir())):
            (snapshot / file.name).symlink_to(f"../../blobs/{number}")
            file.rename(blobs / str(number))
        self.check(snapshot)
        self.refuses("no config.json; give one of the folders in", self.folder)
        (snapshot / SECOND).resolve().unlink()
        self.refuses(f"{SECOND}' is a link to '../../blobs/.', which is miss", snapshot)

    def test_missing_files(self):
        folder = self.write(shards=3)
        (folder / SECOND).unlink()
        self.refuses(f"shard .*{SECOND}' is missing.* 2 of the 3", folder)
        (folder / INDEX).unlink()
        self.refuses(f"{INDEX}' is missing", folder)
        for file in folder.glob("*.safetensors"):
            file.unlink()
        self.refuses("no safetensors file; download", folder)
        (folder / "pytorch_model.bin").touch()
        self.refuses(r"\.bin files are not supported", folder)
        (folder / "config.json").rename(folder / "a.gguf")
        self.refuses("no config.json; give a GGUF file, such as.*a.gguf", folder)

    def test_one_file_of_any_name(self):
        folder = self.write()
        file = (folder / "model.safetensors").rename(folder / "4bit.safetensors")
        self.check(folder)
        self.refuses("give the folder that holds it", file)

    def test_output_is_no_input(self):
        folder = self.write()
        output = folder / "model.safetensors"
        self.assert_refuses("would replace", "moe-import", folder, "-o", output)

    @each([SECOND, INDEX, "config.json"])
    def test_pointer(self, name):
        folder = self.write(shards=3)
        (folder / name).write_bytes(POINTER)
        self.refuses(f"{name}' is a Git LFS pointer", folder)

    def test_index(self):
        folder = self.write(shards=3)
        good = json.loads((folder / INDEX).read_text())["weight_map"]
        for message, weight_map in {
            "no weight_map": [],
            f"{SECOND}' lacks the tensor '{ROUTER}'": {**good, ROUTER: SECOND},
            "not the name of a file beside it": {**good, ROUTER: f"../{SECOND}"},
        }.items():
            (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
            self.refuses(message, folder)

    @each(CONTENTS)
    def test_damaged_file(self, case):
        damage, message = case
        file = self.write() / "model.safetensors"
        file.write_bytes(damage(file.read_bytes()))
        self.refuses(f"model.safetensors' .*{message}", file.parent)

    @each(ENTRIES)
    def test_damaged_entry(self, case):
        changes, message = case
        file = self.write() / "model.safetensors"
        header, data = split_safetensors(file.read_bytes())
        header[ROUTER].update(changes)
        file.write_bytes(join_safetensors(header, data))
        self.refuses(f"{ROUTER}'.*{message}", file.parent)

    def test_overlap(self):
        file = self.write() / "model.safetensors"
        header, data = split_safetensors(file.read_bytes())
        file.write_bytes(join_safetensors({**header, "z": header[ROUTER]}, data))
        self.refuses("'z' overlaps another", file.parent)

    def test_other_tensors_are_left_alone(self):
        """The first also leaves all the others unaligned."""
        odd = Stored("F4", np.zeros(3, np.uint8))
        extra = {"visual.a": odd, "model.layers.1.mlp.gate.weight": odd}
        self.model.tensors = {"a": odd, **self.model.tensors, **extra}
        self.check(self.write())

    @each(["experts.4.up_proj.weight", "experts.0.up_proj.bias", "gate.lora_A.weight"])
    def test_tensor_without_a_place(self, name):
        self.model.tensors[BLOCK + name] = self.model.tensors[ROUTER]
        self.refuses(f"{name}', for which .* no place", self.write())

    @each(["0.router.per_expert_scale", "0.shared_expert.w", "1.smoe.experts.0.w1"])
    def test_block_tensor_under_another_module(self, name):
        self.model.config["num_hidden_layers"] = 2
        self.model.tensors[f"model.layers.{name}"] = self.model.tensors[ROUTER]
        self.refuses(f"{name}', for which .* no place", self.write())

    def test_names_are_escaped_and_cut(self):
        self.model.tensors[BLOCK + "\x1b" + "x" * 999] = self.model.tensors[ROUTER]
        self.refuses(r"mlp.\\x1bx{50,120}\.\.\.'", self.write())

    @each(["experts.3.up_proj.weight", "shared_expert_gate.weight", "gate.weight"])
    def test_missing_tensor(self, name):
        del self.model.tensors[BLOCK + name]
        self.refuses(f"no tensor '{BLOCK}{name}'", self.write())

    def test_experts_of_two_formats(self):
        name = BLOCK + "experts.2.up_proj.weight"
        self.model.tensors.update(Floats("F16").make(name, (32, 64), self.rng)[0])
        self.refuses(f"{name}' as f16, but expert 0's as bf16", self.write())
