"""Processors other than this machine's, under qemu, and what CPU code links to."""

import ctypes
import itertools
import platform
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np

from moec_testing import settings
from moec_testing.execution import QUANTIZED_TOLERANCE, Compiled
from moec_testing.gguf_writer import write_gguf
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest, each

MODEL = MoeModel(hidden=64, width=32, weights="q8_0", formats={"ffn_down": "f16"})

ROUNDINGS = """
!h = tensor<?x1024xf16>
!f = tensor<?x1024xf32>
func.func @graph(%h: !h {moe.name = "h"}, %x: !f {moe.name = "x"})
    -> (!f {moe.name = "wide"}, !h {moe.name = "narrow"}, !f {moe.name = "ceil"}) {
  %wide = moe.cast %h : !h -> !f
  %narrow = moe.cast %x : !f -> !h
  %ceil = moe.ceil %x : !f
  return %wide, %narrow, %ceil : !f, !h, !f
}
"""


class Processors(ToolTest):
    def emulate(self, processor, tool, *arguments):
        if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
            self.skipTest("needs qemu-user on x86-64")
        path = settings.tool(tool)
        if b"__asan_init" in path.read_bytes():
            self.skipTest("qemu cannot run a program with AddressSanitizer")
        command = ["qemu-x86_64", "-cpu", processor, path, *arguments]
        done = self._launch(command)
        return done.returncode, done.stderr

    def compile_on(self, processor, source, tokens=1):
        artifact = self.new_path(".moe")
        flags = ["--target=cpu", f"--max-tokens={tokens}", "-o", artifact]
        status, errors = self.emulate(processor, "moe-compile", source, *flags)
        self.assertEqual(status, 0, errors)
        self.assert_needs_nothing(artifact)
        return artifact

    def assert_needs_nothing(self, artifact):
        code = self.new_path(".so")
        self.tool("moe-test-extract", artifact, code)
        lister = shutil.which("llvm-nm-22") or "nm"
        symbols = subprocess.check_output([lister, "--dynamic", code], text=True)
        self.assertRegex(symbols, r"\A(\w+ T moe_\w+\n)+\Z")

    def write(self, model):
        return write_gguf(self.new_path(".gguf"), model.metadata(), model.tensors())

    @each(["cpu-avx2", "cpu-avx512", "cpu-neon"])
    def test_nothing_is_undefined(self, target):
        model, artifact = self.write(replace(MODEL, width=96)), self.new_path(".moe")
        flags = [f"--target={target}", "--activations=bf16", "--max-tokens=40"]
        self.tool("moe-compile", model, *flags, "-o", artifact)
        self.assert_needs_nothing(artifact)

    @each(["Dhyana", "Nehalem"])
    def test_compiles_and_runs(self, processor):
        has_avx2 = processor == "Dhyana"
        model, x, y = self.write(MODEL), self.normal(1, 64), self.new_path(".npy")
        artifact = self.compile_on(processor, model)
        self.assertEqual("+avx2" in self.tool("moe-inspect", artifact), has_avx2)
        flags = [f"--weights={model}", f"--input={self.save(x)}", f"--output={y}"]
        status, errors = self.emulate(processor, "moe-run", artifact, *flags)
        self.assertEqual(status, 0, errors)
        expected = Compiled(self, artifact, model, model, []).reference({"x": x})
        self.assert_close(np.load(y), expected["y"], QUANTIZED_TOLERANCE)

    def test_avx_needs_the_system_to_save_its_registers(self):
        model, artifact = self.write(MODEL), self.new_path(".moe")
        flags = ["--target=cpu-avx2", "--max-tokens=1", "-o", artifact]
        self.tool("moe-compile", model, *flags)
        flags = [f"--weights={model}", f"--input={self.save(self.normal(1, 64))}"]
        flags += [f"--output={self.new_path('.npy')}"]
        status, errors = self.emulate("Haswell,-xsave", "moe-run", artifact, *flags)
        self.assertEqual(status, 1)
        self.assertIn("needs a CPU with avx;", errors)

    def test_what_stands_in_for_f16c_and_sse41_is_exact(self):
        # Each f16, each tie between two of them, and the floats beside those.
        steps = np.arange(1 << 20, dtype=np.uint32) << 12
        floats = np.concatenate([steps - 1, steps, steps + 1]).view(np.float32)
        halves = np.arange(floats.size).astype(np.uint16).view(np.float16)
        inputs = {"h": halves.reshape(-1, 1024), "x": floats.reshape(-1, 1024)}
        artifact = self.compile_on("qemu64", self.save_ir(ROUNDINGS), len(inputs["x"]))
        names = ["wide", "narrow", "ceil"]
        actual = self.evaluate("moe-run", [artifact], inputs, names)
        with np.errstate(all="ignore"):
            expected = np.float32(halves), np.float16(floats), np.ceil(floats)
        for name, values in zip(names, expected, strict=True):
            result, is_number = actual[name].ravel(), ~np.isnan(values)
            np.testing.assert_array_equal(result, values, name)
            signs = np.signbit(result[is_number]), np.signbit(values[is_number])
            np.testing.assert_array_equal(*signs, name)

    def test_what_stands_in_for_the_c_library_is_right(self):
        compiler = shutil.which("clang-22") or self.skipTest("needs clang-22")
        helpers = Path(__file__).parents[2] / "lib/Emit/CpuHelpers.ll"
        source, path = self.new_path(".ll"), self.new_path(".so")
        source.write_text(helpers.read_text().replace(" hidden ", " protected "))
        subprocess.run([compiler, "-w", "-shared", source, "-o", path], check=True)
        library, before = ctypes.CDLL(path), np.arange(256, dtype=np.uint8)
        for count, to in itertools.product((0, 1, 63, 64, 130), (0, 49, 50, 51, 120)):
            actual, expected = before.copy(), before.copy()
            target, size = actual[to:].ctypes, ctypes.c_size_t(count)
            library.memmove(target, actual[50:].ctypes, size)
            expected[to : to + count] = before[50 : 50 + count]
            np.testing.assert_array_equal(actual, expected)
            library.memset(target, 0x1AB, size)
            expected[to : to + count] = 0xAB
            np.testing.assert_array_equal(actual, expected)
