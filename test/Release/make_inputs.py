"""Records how Inputs/ was made. It is no test; see README.md."""

import json
import shutil
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from release import (
    CPU_ARTIFACTS,
    GPU_ARTIFACTS,
    GRAPHS,
    INPUTS,
    MAX_TOKENS,
    SCHEDULE,
)

from moec_testing import settings
from moec_testing.checkpoints import Checkpoint
from moec_testing.families import FAMILIES
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.testcase import ToolTest

sys.path.append(str(Path(__file__).parents[1] / "Capture"))
from whole_models import MODELS

DEEPSEEK = INPUTS / "deepseek.gguf"
OLDEST_CPU = ["qemu-x86_64", "-cpu", "qemu64"]


class Maker(ToolTest):
    def write_models(self):
        family = FAMILIES["deepseek2"]
        groups = {"expert_group_count": 2, "expert_group_used_count": 1}
        sizes = {"hidden": 256, "width": 32, "shared_width": 32}
        formats = {"ffn_gate_exps": "q4_k", "ffn_up_exps": "q4_k"}
        keys = family.keys | groups
        replace(family, **sizes, experts=4, used=2, formats=formats, keys=keys).write(
            DEEPSEEK
        )
        small = {"hidden": 64, "width": 32, "experts": 4, "used": 2}
        replace(FAMILIES["gpt-oss"], **small).write(INPUTS / "gpt-oss.gguf")
        Checkpoint(**small | {"hidden": 32}).write(INPUTS / "checkpoint")
        tensors = {
            "router": ("f32", (4, 32)),
            "expert": ("f32", (4,)),
            "expert_column": ("f32", (4, 32)),
            "column": ("f32", (32,)),
            "dense": ("bf16", (32, 32)),
            "merged": ("f16", (4, 64, 32)),
            "quantized": ("q8_0", (6, 32, 32)),
        }
        write_gguf(
            INPUTS / "graphs.gguf",
            {"general.architecture": "qwen3moe"},
            {name: Tensor.random(*kind, self.rng) for name, kind in tensors.items()},
        )

    def write_graphs(self):
        for name in ("primitives.mlir", "fused.mlir"):
            (INPUTS / name).write_text(self.tool("moe-opt", INPUTS / name))
        self.tool("moe-import", DEEPSEEK, "-o", INPUTS / "imported.mlir")
        fused = self.tool("moe-opt", INPUTS / "imported.mlir", "--moe-fuse")
        (INPUTS / "imported-fused.mlir").write_text(fused)
        model = write_gguf(self.new_path(".gguf"), *MODELS["llama"].contents("llama"))
        self.tool("moe-capture", model, "-o", INPUTS / "captured.mlir")

    def compile(self, stored, *flags, under=()):
        command = [settings.tool("moe-compile"), INPUTS / stored.weights, *flags]
        output = [f"--max-tokens={MAX_TOKENS}", "-o", INPUTS / stored.file]
        done = self._launch([*under, *command, *output])
        self.assertEqual(done.returncode, 0, done.stderr)

    def write_artifacts(self):
        more = {"routed": ["--routing=external", "--activations=bf16", "--experts=1:4"]}
        for name, stored in CPU_ARTIFACTS.items():
            flags = [f"--target={stored.target}", *more.get(name, [])]
            self.compile(stored, *flags, under=OLDEST_CPU)
        dumps = self.folder / "kernels"
        dumps.mkdir()
        self.environment = {"MOE_DUMP_KERNELS": str(dumps), "MOE_PTXAS": ""}
        self.compile(GPU_ARTIFACTS["sm_80"], f"--target={','.join(GPU_ARTIFACTS)}")
        with tarfile.open(INPUTS / "kernels.tar.xz", "w:xz") as archive:
            for path in sorted(dumps.iterdir()):
                if not path.name.startswith("sm_90a"):
                    archive.add(path, path.name)
        self.environment["LD_LIBRARY_PATH"] = str(settings.tool("../executor"))

    def write_table(self):
        key = {"formats": ["q4_k", "q4_k", "q8_0"], "hidden": 256, "width": 32}
        entry = {"target": "sm_80", **key, "experts": 4, "used": 2}
        table = INPUTS / "tuning.json"
        entries = [entry | {"schedule": SCHEDULE}]
        table.write_text(json.dumps({"version": 1, "entries": entries}))
        self.tool("moe-tune", DEEPSEEK, "--target=cpu", "--max-tokens=1", "-o", table)

    def write_answers(self, stored):
        path = INPUTS / stored.file
        if path.suffix == ".mlir":
            self.tool("moe-compile", path, "--target=cpu", "-o", "ports.moe")
            path = "ports.moe"
        text = self.tool("moe-inspect", path, f"--target={stored.target}", "--json")
        plan = json.loads(text)
        inputs = {}
        for port in plan["inputs"]:
            shape = (MAX_TOKENS, *port["shape"][1:])
            ids = self.rng.integers(0, 4, shape, np.int32)
            inputs[port["name"]] = ids if port["type"] == "i32" else self.normal(*shape)
        tool, arguments = "moe-run", stored.arguments
        if stored.file.endswith(".mlir"):
            tool = "moe-ref"
        else:
            Path(f"{stored.stem}.json").write_text(json.dumps(plan) + "\n")
        if stored.target == "sm_90a":
            tool, arguments = "moe-ref", [DEEPSEEK]
        self.environment["MOE_EXECUTOR"] = stored.target
        names = [port["name"] for port in plan["outputs"]]
        outputs = self.evaluate(tool, arguments, inputs, names)
        np.savez_compressed(
            f"{stored.stem}.npz",
            **{f"in.{name}": array for name, array in inputs.items()},
            **{f"out.{name}": array for name, array in outputs.items()},
        )

    def runTest(self):
        for folder in ("answers", "checkpoint"):
            shutil.rmtree(INPUTS / folder, ignore_errors=True)
        (INPUTS / "answers").mkdir()
        self.write_models()
        self.write_graphs()
        self.write_table()
        self.write_artifacts()
        for stored in (CPU_ARTIFACTS | GPU_ARTIFACTS | GRAPHS).values():
            self.write_answers(stored)


if __name__ == "__main__":
    Maker().debug()
