"""Damaged, incomplete and unusual GGUF files."""

import os
import struct
from dataclasses import replace

import numpy as np

from moec_testing import settings
from moec_testing.formats import FORMATS, Format
from moec_testing.gguf_writer import Tensor, write_split_gguf
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

TINY = MoeModel(hidden=32, width=32, experts=2)
UP = b"blk.0.ffn_up_exps.weight"
COUNT = b"qwen3moe.expert_count"

# A landmark, how far after its end to write, what to write, and the message.
DAMAGE = {
    "version": (b"GGUF", 0, struct.pack("<I", 9), "GGUF version 9"),
    "byte order": (b"GGUF", 0, struct.pack(">I", 3), "big-endian"),
    "tensor count": (b"GGUF", 4, struct.pack("<Q", 2**60), f"{2**60} tensors"),
    "key count": (b"GGUF", 12, struct.pack("<Q", 2**64 - 1), "metadata keys"),
    "key length": (b"GGUF", 20, struct.pack("<Q", 2**63), "truncated"),
    "value type": (COUNT, 0, struct.pack("<I", 13), "value type 13"),
    "array length": (COUNT, 0, struct.pack("<IIQ", 9, 10, 2**61), "truncated"),
    "string count": (COUNT, 0, struct.pack("<IIQ", 9, 8, 2**61), "truncated"),
    "nested array": (COUNT, 0, struct.pack("<IIQ", 9, 9, 1), "value type 9"),
    "rank": (UP, 0, struct.pack("<I", 2**31), "2147483648 dimensions"),
    "negative extent": (UP, 4, struct.pack("<q", -32), "63 bits"),
    "product": (UP, 4, struct.pack("<QQ", 2**32, 2**32), "63 bits"),
    "size": (UP, 4, struct.pack("<QQQI", 2**31, 2**30, 2, 0), r"beyond 2\^63"),
    "partial block": (UP, 4, struct.pack("<Q", 31), "do not fill q8_0 blocks"),
    "unknown type": (UP, 28, struct.pack("<I", 999), "unsupported type number 999"),
    "unaligned offset": (UP, 32, struct.pack("<Q", 7), "not aligned"),
    "distant offset": (UP, 32, struct.pack("<Q", 2**63 - 32), r"beyond 2\^63"),
    "shared offset": (UP, 32, struct.pack("<Q", 0), "overlap"),
    "repeated tensor": (b"blk.0.ffn_down", -4, b"gate", "repeats the tensor"),
}


class Hole(Tensor):
    def write(self, file):
        file.seek(self.size - 1, os.SEEK_CUR)
        file.write(b"\0")


class Gguf(ToolTest):
    def assert_import_refuses(self, message, path):
        self.assert_refuses(message, "moe-import", path, "-o", "a.mlir")

    @each({"larger": ("tq4_1s", 45), "smaller": ("tq3_1s", 46)})
    def test_a_rotated_type_under_the_others_number(self, case):
        name, number = case
        form = replace(FORMATS[name], ggml_type=number)
        experts = replace(TINY, weights=name).tensors()[UP.decode()]
        changed = {UP.decode(): replace(experts, format=form)}
        path = TINY.write(self.new_path(".gguf"), changed)
        self.assert_import_refuses(f"means another type by number {number}", path)

    def assert_bytes_refused(self, message, contents):
        path = self.new_path(".gguf")
        path.write_bytes(contents)
        self.assert_import_refuses(message, path)

    def contents(self):
        return bytearray(TINY.write(self.new_path(".gguf")).read_bytes())

    def shards(self):
        return write_split_gguf(
            self.folder / "m.gguf", TINY.metadata(), TINY.tensors(), 3
        )

    @each(DAMAGE)
    def test_damaged(self, case):
        landmark, distance, patch, message = case
        contents = self.contents()
        at = contents.index(landmark) + len(landmark) + distance
        contents[at : at + len(patch)] = patch
        self.assert_bytes_refused(message, contents)

    def test_truncated_anywhere(self):
        contents = self.contents()
        for size in (*range(4, 600, 23), len(contents) - 1):
            self.assert_bytes_refused("truncated", contents[:size])

    def test_other_kinds_of_file(self):
        self.assert_bytes_refused("is empty", b"")
        self.assert_bytes_refused("not a GGUF file", b"<!DOCTYPE html>")
        pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
        self.assert_bytes_refused("Git LFS pointer", pointer)
        self.assert_import_refuses("missing.gguf.*No such file", "missing.gguf")
        os.mkfifo(self.folder / "pipe.gguf")
        self.assert_import_refuses("not a regular file", "pipe.gguf")

    def test_types_without_a_format_matter_only_in_a_block(self):
        doubles = Tensor(Format("f64", 28, 1, 8), (2, 32, 32), np.zeros(8, np.uint8))
        newer = replace(doubles, format=Format("newer", 999, 1, 8))
        outside = TINY.write(self.new_path(".gguf"), {"a": doubles, "b": newer})
        self.assertIn("moe.mul_mat_id", self.tool("moe-import", outside))
        inside = TINY.write(self.new_path(".gguf"), {UP.decode(): doubles})
        self.assert_import_refuses("ffn_up_exps.*unsupported type f64.*q4_k", inside)

    def test_compiling_leaves_the_weights_unread(self):
        """Reading them would map their 3 GB, which here are a hole in the file."""
        model = MoeModel(hidden=4096, width=2048, experts=128)
        holes = {name: Hole(**vars(tensor)) for name, tensor in model.tensors().items()}
        path = model.write(self.new_path(".gguf"), holes)
        command = [settings.tool("moe-compile"), path, "--target=cpu", "--max-tokens=8"]
        process = os.posix_spawn(
            command[0], [*command, "-o", self.new_path(".moe")], os.environ
        )
        _, status, usage = os.wait4(process, 0)
        self.assertEqual(status, 0)
        self.assertLess(usage.ru_maxrss, 2**20, "KiB")

    def test_shards_give_the_same_graph(self):
        whole = self.tool("moe-import", TINY.write(self.new_path(".gguf")))
        self.assertEqual(self.tool("moe-import", self.shards()[0]), whole)

    def test_output_replaces_no_shard(self):
        first, second, _ = self.shards()
        symbolic, hard = self.new_path(".mlir"), self.new_path(".mlir")
        symbolic.symlink_to(second)
        hard.hardlink_to(second)
        for output in (second, symbolic, hard):
            self.assert_refuses("would replace", "moe-import", first, "-o", output)
        self.tool("moe-import", first, "-o", first.with_suffix(".mlir"))

    def test_bad_shards(self):
        first, second, third = self.shards()
        self.assert_import_refuses("give the first.*-00001-of-00003.gguf", second)
        self.assert_bytes_refused("name must end in", first.read_bytes())
        third.replace(second)
        self.assert_import_refuses("is not shard 2 of 3", first)
        second.unlink()
        self.assert_import_refuses("shard 2 of 3 is missing.*m-00002-of-00003", first)
