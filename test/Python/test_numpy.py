"""Compiling, loading, binding and running, with numpy alone."""

import contextlib
import copy
import gc
import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
from support import MAX_TOKENS, MODEL, QUANTIZED, Foreign, PackageTest

import moec
from moec import _native
from moec_testing import settings
from moec_testing.execution import FLOAT_TOLERANCE, QUANTIZED_TOLERANCE
from moec_testing.testcase import each


class Artifacts(PackageTest):
    def test_written_artifact_loads(self):
        model, path = MODEL.write(self.new_path(".gguf")), self.new_path(".moe")
        moec.compile(model, path, target=settings.target(), max_tokens=7, layer=2)
        artifact = moec.load(path)
        self.assertEqual(artifact.architecture, "qwen3moe")
        self.assertEqual(artifact.targets, (settings.target(),))
        self.assertEqual((artifact.max_tokens, artifact.layers), (7, (2,)))
        self.assertIn(
            moec.TensorInfo("blk.2.ffn_up_exps.weight", "f32", (8, 32, 64), 65536, 0),
            artifact.weights(),
        )
        self.assertLess(artifact.workspace_bytes(1), artifact.workspace_bytes(7))
        x = self.normal(7, MODEL.hidden)
        expected = self.reference(model, {"x": x})["y"]
        self.assert_close(artifact.bind(model)(x), expected, FLOAT_TOLERANCE)

    def test_offloaded_experts(self):
        model = MODEL.write(self.new_path(".gguf"))
        options = {"target": settings.target(), "max_tokens": 3, "layer": 2}
        artifact = moec.compile(model, offload=True, **options)
        for weight in artifact.weights():
            self.assertEqual(weight.offloaded, "_exps" in weight.name, weight.name)
        x = self.normal(3, MODEL.hidden)
        expected = self.reference(model, {"x": x})["y"]
        for weights, size in ((model, "50%"), (MODEL.arrays(), 1 << 20)):
            layer = artifact.bind(weights, expert_cache=size)
            self.assert_close(layer(x), expected, FLOAT_TOLERANCE)
            self.assertEqual(layer.expert_cache().uses > 0, layer.device != "cpu")
        for size in (-1, 0.5, True, "1G", "101%"):
            with self.assertRaisesRegex(moec.Error, "expert.cache must be"):
                artifact.bind(model, expert_cache=size)
        with self.assertRaisesRegex(moec.Error, "compile with --offload"):
            moec.compile(model, **options).bind(model, expert_cache="1%")

    def test_bad_compilations(self):
        model, output = self.compile()[0], self.new_path(".moe")
        for message, source, options in [
            ("-missing.gguf", "-missing.gguf", {}),
            ("max-tokens must be", model, {"max_tokens": 0}),
            ("sm_1", model, {"target": "sm_1"}),
            ("null character", "a\0", {}),
            ("takes the path of .* but got dict", {}, {}),
            ("step of 1", model, {"experts": range(0, 8, 2)}),
            ("LO < HI", model, {"experts": range(0)}),
            ("must be a list", model, {"flags": "--remarks"}),
        ]:
            with self.refuses(message):
                moec.compile(source, output, **options)
        self.assertFalse(output.exists())

    @each(["@m.gguf", "-m.gguf", "-"])
    def test_names_that_look_like_options(self, name):
        self.enterContext(contextlib.chdir(self.folder))
        (self.folder / "m.gguf").write_text("--help")
        MODEL.write(self.folder / name)
        self.assertEqual(moec.compile(name, layer=2, max_tokens=1).layers, (2,))
        (self.folder / name).unlink()
        moec.compile(self.compile()[0], name, layer=1, max_tokens=1)
        self.assertEqual(moec.load(name).layers, (1,))

    def test_bad_files(self):
        model, artifact = self.compile()
        with self.refuses("missing.moe"):
            moec.load(self.folder / "missing.moe")
        with self.refuses(model.name):
            moec.load(model)
        with self.refuses("null character"):
            artifact.bind(f"{model}\0", 2)
        with self.refuses("does not match the artifact"):
            artifact.bind(QUANTIZED.write(self.new_path(".gguf")), 2)

    def test_bad_choices(self):
        model, artifact = self.compile()
        for layer in (None, 0, 2 + (1 << 32)):
            with self.refuses("layer must be one of 1, 2"):
                artifact.bind(model, layer)
        with self.refuses("must be cpu, cuda"):
            artifact.bind(model, 2, device="tpu")
        with self.refuses("threads must be"):
            artifact.bind(model, 2, threads=-1)
        with self.refuses("tokens must be from 0"):
            artifact.workspace_bytes(1 << 32)
        with self.refuses("the artifact (is for|has no code)"):
            artifact.bind(model, 2, device="cpu" if self.on_gpu else "cuda")


class Weights(PackageTest):
    @each({"f32": MODEL, "q8_0": QUANTIZED})
    def test_arrays(self, model):
        path, artifact = self.compile(model)
        layer = artifact.bind(model.arrays(), 1)
        gc.collect()  # The layer alone holds the arrays.
        x = self.normal(9, model.hidden)
        expected = self.reference(path, {"x": x}, layer=1)["y"]
        self.assert_close(layer(x), expected, QUANTIZED_TOLERANCE)
        self.assert_same_bits(layer(x), artifact.bind(path, 1)(x))

    def test_arrays_in_either_order(self):
        artifact, x = self.compile()[1], self.normal(9, MODEL.hidden)
        arrays, name = MODEL.arrays(), "blk.2.ffn_up_exps.weight"
        turned = {**arrays, name: arrays[name].swapaxes(1, 2).copy().swapaxes(1, 2)}
        self.assert_same_bits(artifact.bind(turned, 2)(x), artifact.bind(arrays, 2)(x))

    def test_slices_add_up(self):
        x, whole = self.normal(9, MODEL.hidden), MODEL.arrays()
        upper = {name: a[5:] if a.ndim == 3 else a for name, a in whole.items()}
        path, low = self.compile(experts=range(5))
        _, high = self.compile(experts=range(5, 8))
        y = low.bind(whole, 2)(x) + high.bind(upper, 2)(x)
        self.assert_close(y, self.reference(path, {"x": x})["y"], FLOAT_TOLERANCE)
        self.assert_same_bits(high.bind(whole, 2)(x), high.bind(upper, 2)(x))

    def test_bad_arrays(self):
        name, arrays = "blk.2.ffn_up_exps.weight", MODEL.arrays()
        artifact, good = self.compile()[1], arrays[name]
        with self.refuses(f"lack {name}"):
            artifact.bind({key: a for key, a in arrays.items() if key != name}, 2)
        for message, bad in {
            "is int32, but must be float32": good.view(np.int32),
            "not contiguous": np.asfortranarray(good),
            "the artifact expects": good.reshape(8, 64, 32),
            "has 32768 bytes": good[..., :32].copy().view(np.uint8),
            "expected an array": [1.0],
        }.items():
            with self.refuses(message):
                artifact.bind({**arrays, name: bad}, 2)


class Runs(PackageTest):
    def setUp(self):
        super().setUp()
        self.path, artifact = self.compile()
        self.layer = artifact.bind(self.path, 2)
        self.x = self.normal(MAX_TOKENS, MODEL.hidden)

    def test_every_output(self):
        expected = self.reference(self.path, {"x": self.x}, ["y", "ids"])
        for tokens in (0, 1, 5, MAX_TOKENS):
            actual = self.layer.evaluate(self.x[:tokens])
            np.testing.assert_array_equal(actual["ids"], expected["ids"][:tokens])
            self.assert_close(actual["y"], expected["y"][:tokens], FLOAT_TOLERANCE)

    def test_external_routing_in_f16(self):
        path, artifact = self.compile(routing="external", activations="f16")
        inputs = {
            "x": self.x[:3].astype(np.float16),
            "ids": np.int32([[0, 0], [-1, 2], [7, 8]]),
            "route_weights": self.normal(3, 2),
        }
        y = artifact.bind(path, 2)(*inputs.values())
        self.assertEqual(y.dtype, np.float16)
        self.assert_close(y, self.reference(path, inputs)["y"], FLOAT_TOLERANCE)

    def test_any_layout(self):
        expected = self.layer(self.x)
        unaligned = np.frombuffer(b"\0" + self.x.tobytes(), np.float32, offset=1)
        for x in (
            np.asfortranarray(self.x),
            self.x[::-1].copy()[::-1],
            unaligned.reshape(self.x.shape),
        ):
            self.assert_same_bits(self.layer(x), expected)

    def test_bad_inputs(self):
        x = self.x[:2]
        for message, inputs in {
            r"x must be float32 \[2, 64\], but is float64": [x.astype(float)],
            "but is >f4": [x.astype(">f4")],
            r"but is float32 \[2, 63\]": [x[:, 1:]],
            r"but is float32 \[\]": [np.array(1, np.float32)],
            "takes x, but got 2 inputs": [x, x],
            "takes x, but got 0 inputs": [],
            "but got list": [x.tolist()],
            "too many tokens: 65": [self.normal(MAX_TOKENS + 1, MODEL.hidden)],
        }.items():
            with self.refuses(message):
                self.layer(*inputs)
        with self.assertRaisesRegex(TypeError, "cannot be copied"):
            copy.deepcopy(self.layer)

    def test_runs_in_place_through_dlpack(self):
        if self.on_gpu:
            self.skipTest("numpy has no arrays on a GPU")
        rows, ids = np.zeros((6, MODEL.hidden), np.float32), np.zeros((4, 2), np.int32)
        x = self.x[1:5]
        self.layer.run([Foreign(x)], [Foreign(rows[1:5]), Foreign(ids)])
        self.assert_same_bits(rows[1:5], self.layer(x))
        self.assertFalse(rows[[0, 5]].any())

        frozen = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
        for message, outputs in {
            "overlaps input x": [x, ids],
            "y is read-only": [frozen, ids],
            "y is not contiguous": [Foreign(np.asfortranarray(x)), ids],
            r"y must be float32 \[4, 64\]": [rows, ids],
            "gives y, ids, but got 1": [rows[:4]],
        }.items():
            with self.refuses(message):
                self.layer.run([x], outputs)

    def test_workspace_follows_the_batch(self):
        path, artifact = self.compile(max_tokens=1 << 16, layer=2)
        layer = artifact.bind(path)
        for tokens in (1, 9, MAX_TOKENS):
            with mock.patch.object(_native, "call", wraps=_native.call) as call:
                y = layer(self.x[:tokens])
            self.assert_close(y, self.layer(self.x[:tokens]), FLOAT_TOLERANCE)
            (run,) = (c.args for c in call.call_args_list if c.args[0] == "layer_run")
            limit = artifact.workspace_bytes(2 * tokens)
            self.assertLessEqual(run[-1]._obj.workspace_bytes, limit)

    def test_threads(self):
        batches = [self.x[i:] for i in range(32)]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(self.layer, batches))
        for x, y in zip(batches, results, strict=True):
            self.assert_same_bits(y, self.layer(x))

    def test_forked_child_may_drop_its_layers(self):
        program = """if True:
            import os, sys, moec
            layer = moec.compile(sys.argv[1], layer=2).bind(sys.argv[1], threads=2)
            if os.fork() == 0:
                del layer
                os._exit(0)
            sys.exit(os.wait()[1])"""
        self.finish(self.start_python("-c", program, os.fspath(self.path)))
