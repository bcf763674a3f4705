"""moe-run's own options, moe-inspect, moe-bench and the C example."""

import json
import os
import pty
import struct
import subprocess
import zlib
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from moec_testing import settings
from moec_testing.execution import ExecutionTest
from moec_testing.models import MoeModel
from moec_testing.testcase import each

MODEL = MoeModel(hidden=64, width=32, used=3)


def reseal(path, old, new):
    """Replaces bytes that occur once in an artifact, and mends its checksum."""
    file = path.read_bytes()
    assert file.count(old) == 1
    payload = file[24:].replace(old, new)
    path.write_bytes(
        file[:12] + struct.pack("<IQ", zlib.crc32(payload), len(payload)) + payload
    )


class Run(ExecutionTest):
    def flags(self, compiled, x=None):
        x = self.normal(4, 64) if x is None else x
        return [compiled.path, "--weights", compiled.weights, "--input", self.save(x)]

    def test_guard_bands_catch_a_stray_write(self):
        compiled = self.compile(MODEL, 4)
        reseal(compiled.path, *(struct.pack("<Iqq", 2, -1, k) for k in (3, 2)))
        flags = [*self.flags(compiled), "--output=y.npy", "--poison"]
        self.assert_refuses("wrote past the end of output ids", "moe-run", *flags)

    def test_refuses_bad_options(self):
        compiled = self.compile(replace(MODEL, layers=2), 4)
        flags = self.flags(compiled)
        for message, more in {
            "2 layers; choose one with --layer": "--output=y.npy",
            "nothing to write": "--layer=1",
            "no output 'z'; it has y, ids": "--layer=1 --output=z=y.npy",
            "output y is given twice": "--layer=1 --output=a.npy --output=y=b.npy",
            "--layer: '-1' is not a number": "--layer=-1",
            "unknown option --lair": "--lair=1",
            "--output needs a value": "--output",
            "give one artifact, not 2": "another.moe",
            "would replace the input": f"--layer=1 --output={compiled.weights}",
            "multiple of 256": "--layer=1 --output=y.npy --guard-bytes=100",
        }.items():
            self.assert_refuses(message, "moe-run", *flags, *more.split())

    def test_refuses_an_input_that_overflows_f16(self):
        compiled = self.compile(MODEL, 4, "--activations=f16")
        flags = self.flags(compiled, np.full((1, 64), 1e5, np.float32))
        self.assert_refuses("does not fit f16", "moe-run", *flags, "--output=y.npy")

    @each({"f16": ("f16", 2.0**-10), "bf16": ("bf16", 2.0**-7)})
    def test_rounds_inputs_to_nearest_even(self, case):
        kind, step = case
        graph = """
            func.func @layer(%x: tensor<?x3xf32> {moe.name = "x"})
                -> (tensor<?x3xf32> {moe.name = "y"}) {
              %y = moe.add %x, %x : tensor<?x3xf32>
              return %y : tensor<?x3xf32>
            }"""
        compiled = self.compile(graph, 1, f"--activations={kind}")
        x = 1 + step * np.array([[0.5, 0.75, 1.5]], np.float32)
        expected = 2 * (1 + step * np.array([[0, 1, 2]], np.float32))
        self.assert_same_bits(compiled.run({"x": x})["y"], expected)


class Inspect(ExecutionTest):
    def test_json_agrees_with_the_bound(self):
        compiled = self.compile(MODEL, 32)
        for tokens in (0, 1, 32):
            facts = compiled.inspect("--tokens", tokens)
            bound = facts["bound"]["fixed"] + facts["bound"]["per_token"] * tokens
            self.assertEqual(facts["workspace_bytes"], bound)
            self.assertEqual(bool(facts["launches"]), tokens > 0)
            for region in facts["regions"]:
                self.assertLessEqual(region["offset"] + region["bytes"], bound)
        self.assertIn("y", facts["launches"][-1]["writes"])
        names = [region["name"] for region in facts["regions"]]
        self.assertCountEqual(names, set(names))
        flags = [compiled.path, "--tokens=33"]
        self.assert_refuses("too many tokens: 33", "moe-inspect", *flags)

    def test_text_and_drawing_show_every_region_and_launch(self):
        compiled = self.compile(MODEL, 32)
        facts = compiled.inspect()
        text = self.tool("moe-inspect", compiled.path, "--svg=plan.svg")
        drawing = ElementTree.parse(self.folder / "plan.svg").getroot()
        labels = "\n".join(drawing.itertext())
        for launch in facts["launches"]:
            self.assertIn(f"{launch['kernel']}: {launch['blocks']} blocks", text)
            self.assertIn(launch["kernel"], labels)
        self.assertIn("Offset in the workspace", labels)
        self.assertIn("Launches, in order", labels)
        boxes = drawing.findall("{*}rect[{*}title]")
        for region, box in zip(facts["regions"], boxes, strict=True):
            self.assertRegex(text, rf"{region['offset']} +{region['bytes']} ")
            share = region["bytes"] / facts["workspace_bytes"]
            self.assertAlmostEqual(float(box.get("height")), 420 * share, delta=1)


class Bench(ExecutionTest):
    @each({"routed": True, "whole": False})
    def test_reports_each_cell_and_launch(self, external):
        compiled = self.compile(MODEL, 8, external=external)
        flags = ["--tokens=1,8", "--routing=uniform,skewed", "--launches", "--json"]
        report = json.loads(
            self.tool("moe-bench", compiled.path, *flags, "--threads=1")
        )
        self.assertEqual(
            [(cell["tokens"], cell["routing"]) for cell in report["cells"]],
            [(1, "uniform"), (1, "skewed"), (8, "uniform"), (8, "skewed")],
        )
        for cell in report["cells"]:
            self.assertGreater(cell["microseconds"], 0)
            planned = compiled.inspect("--tokens", cell["tokens"])["launches"]
            self.assertEqual(
                [launch["kernel"] for launch in cell["launches"]],
                [launch["kernel"] for launch in planned],
            )

    def test_refuses_bad_options(self):
        compiled = self.compile(MODEL, 8)
        other = replace(MODEL, weights="q4_0").write(self.new_path(".gguf"))
        for message, flag in {
            "too many tokens: 9": "--tokens=1,9",
            "nothing to time": "--tokens=0",
            "'' is not a number": "--tokens=1,",
            "neither uniform nor skewed": "--routing=hot",
            "does not match the artifact": f"--weights={other}",
        }.items():
            self.assert_refuses(message, "moe-bench", compiled.path, flag)

    def test_shows_loading_only_on_a_terminal(self):
        command = [settings.tool("moe-bench"), self.compile(MODEL, 1).path]
        piped = subprocess.run(command, capture_output=True, check=True)
        self.assertEqual(piped.stderr, b"")
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True)
        os.set_blocking(screen, False)
        self.assertTrue(os.read(screen, 4096).startswith(b"\r\033[K"))


class Example(ExecutionTest):
    def test_prints_what_the_reference_gives(self):
        compiled = self.compile(MODEL, 4)
        lines = self.tool("moe-example", compiled.path, compiled.weights).splitlines()
        x = (np.arange(4 * 64) % 7 - 3).reshape(4, 64).astype(np.float32)
        expected = compiled.reference({"x": x})["y"][:, 0]
        printed = np.array([float(line.split()[-1]) for line in lines])
        self.assert_close(printed, expected, 3e-2)
