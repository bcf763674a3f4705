"""What the tests of the package share."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import moec
from moec_testing import settings
from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest

CHECKOUT = Path(__file__).resolve().parents[2]
MODEL = MoeModel(hidden=64, width=32, weights="f32", layers=3, dense_layers=1)
QUANTIZED = replace(MODEL, weights="q8_0")
MAX_TOKENS = 64

_FOLDER = tempfile.TemporaryDirectory(prefix="moec-test-")
os.environ["MOE_CACHE"] = f"{_FOLDER.name}/cache"
# transformers loads a checkpoint differently when it sees a GPU.
if settings.target() == "cpu":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
_compiled = {}


class Foreign:
    """An array that shows nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class PackageTest(ToolTest):
    """Tests run in this process, and so one at a time."""

    needs = ()

    def setUp(self):
        for package in self.needs:
            if not importlib.util.find_spec(package):
                self.skipTest(f"the Python package {package} is not installed")
        self.on_gpu = settings.target() != "cpu"
        if self.on_gpu and (reason := settings.why_no_gpu()):
            self.skipTest(reason)
        self.device = "cuda:0" if self.on_gpu else "cpu"
        super().setUp()

    def need_gpu(self):
        if not self.on_gpu:
            self.skipTest("this needs a GPU")

    def compile(self, model=MODEL, **options):
        """The model's file and its artifact, which tests share."""
        key = repr((model, options))
        if key not in _compiled:
            path = model.write(Path(_FOLDER.name, f"{len(_compiled)}.gguf"))
            options = {"max_tokens": MAX_TOKENS, "target": settings.target(), **options}
            _compiled[key] = path, moec.compile(path, **options)
        return _compiled[key]

    def reference(self, path, inputs, outputs=("y",), layer=2):
        routing = ["--routing=external"] if "ids" in inputs else []
        arguments = [path, f"--layer={layer}", *routing]
        return self.evaluate("moe-ref", arguments, inputs, outputs)

    def start_python(self, *arguments, **environment):
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.addCleanup(process.kill)
        return process

    def finish(self, process):
        output, _ = process.communicate(timeout=600)
        self.assertEqual(process.returncode, 0, output)
        return output

    def refuses(self, message):
        return self.assertRaisesRegex(moec.Error, message)
