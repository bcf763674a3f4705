"""The files that the docs' commands take for granted, small and random."""

import subprocess

import numpy as np
import pytest

from moec_testing import qwen3, settings
from moec_testing.checkpoint_formats import Fp8
from moec_testing.checkpoints import Checkpoint
from moec_testing.gguf_writer import write_gguf, write_split_gguf
from moec_testing.models import MoeModel

BLOCKS = MoeModel(experts=4, layers=6)
TOKENS = 4

LIT_CONFIG = """
import os, lit.formats
config.name = "docs"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.environment.update(os.environ)
"""


def write_files(folder):
    contents = qwen3.q4_k_m(BLOCKS, vocabulary=32)
    write_split_gguf(folder / "model.gguf", *contents, 3)
    write_gguf(folder / "model.gguf", *contents)
    Checkpoint(Fp8()).write(folder / "Qwen3-30B-A3B-FP8")

    rng = np.random.default_rng(0)
    for name, shape in {
        "x": (BLOCKS.hidden,),
        "w": (BLOCKS.used,),
        "rows": (2, 64),
        "weights": (2, 1),
    }.items():
        np.save(folder / name, rng.standard_normal((TOKENS, *shape), np.float32))
    np.save(folder / "ids", rng.integers(0, BLOCKS.experts, (TOKENS, BLOCKS.used)))
    np.save(folder / "trace", rng.integers(0, BLOCKS.experts, (TOKENS, 3, BLOCKS.used)))

    for name, *flags in (
        ("moe-import", "--layer=3", "-o=layer.mlir"),
        ("moe-compile", "--target=cpu", "-o=model.moe"),
        ("moe-compile", "--target=cpu", "--routing=external", "-o=routed.moe"),
    ):
        command = [settings.tool(name), "model.gguf", *flags]
        subprocess.run(command, cwd=folder, check=True)
    (folder / "lit.cfg.py").write_text(LIT_CONFIG)


def write_hub_model(folder):
    """transformers takes a folder that has the name of the hub's model."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Qwen3MoeConfig(
        vocab_size=32,
        hidden_size=64,
        moe_intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        num_experts=4,
        num_experts_per_tok=2,
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained(folder / "Qwen/Qwen3-30B-A3B")
