"""Layers on torch tensors."""

import gc
from unittest import mock

import numpy as np
from support import MAX_TOKENS, MODEL, Foreign, PackageTest

import moec
from moec import _native
from moec_testing.execution import FLOAT_TOLERANCE
from moec_testing.testcase import each

try:
    import torch
except ImportError:
    torch = None


class Torch(PackageTest):
    needs = ("torch",)

    def setUp(self):
        super().setUp()
        self.path, self.artifact = self.compile(activations="bf16")
        self.layer = self.artifact.bind(self.path, 2)
        self.addCleanup(torch.compiler.reset)

    def rows(self, tokens):
        x = torch.from_numpy(self.normal(tokens, MODEL.hidden))
        return x.to(self.device, torch.bfloat16)

    def assert_equal(self, actual, expected):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)

    def test_every_output(self):
        x = self.rows(MAX_TOKENS)
        inputs = {"x": x.float().cpu().numpy()}
        expected = self.reference(self.path, inputs, ["y", "ids"])
        for tokens in (0, 1, MAX_TOKENS):
            y, ids = self.layer.evaluate(x[:tokens]).values()
            self.assertEqual((y.dtype, y.device), (x.dtype, x.device))
            np.testing.assert_array_equal(ids.cpu(), expected["ids"][:tokens])
            y = y.float().cpu().numpy()
            self.assert_close(y, expected["y"][:tokens], FLOAT_TOLERANCE)

    def test_tensors_are_not_copied(self):
        x = self.rows(9)[4:]
        with mock.patch.object(_native, "call", wraps=_native.call) as call:
            y = self.layer(x)
        arguments = call.call_args.args[-1]._obj
        self.assertEqual(arguments.inputs[0], x.data_ptr())
        self.assertEqual(arguments.outputs[0], y.data_ptr())

    def test_run_through_dlpack(self):
        x = self.rows(5)
        expected = list(self.layer.evaluate(x).values())
        outputs = [torch.zeros_like(tensor) for tensor in expected]
        self.layer.run([Foreign(x)], outputs)
        self.assert_equal(outputs, expected)

    def test_any_layout(self):
        x = self.rows(5)
        unaligned = torch.cat([x[0, :1], x.flatten()])[1:].view(x.shape)
        for same in (x.T.contiguous().T, unaligned):
            self.assert_equal(self.layer(same), self.layer(x))

    def test_weights_as_tensors(self):
        tensors = {
            name: torch.tensor(array, device=self.device, requires_grad=True)
            for name, array in MODEL.arrays().items()
        }
        layer, x = self.artifact.bind(tensors, 2), self.rows(20)
        del tensors
        self.assertEqual(layer.device, self.device)
        self.assert_equal(layer(x), self.layer(x))

    def test_bad_inputs(self):
        x = self.rows(2)
        with self.refuses("x must be bfloat16 .* but is float32"):
            self.layer(x.float())
        with self.refuses("no gradient"):
            self.layer(x.clone().requires_grad_())
        with self.refuses("too many tokens"):
            self.layer(self.rows(MAX_TOKENS + 1))
        if self.on_gpu:
            with self.refuses("must be on cuda:0, but is on cpu"):
                self.layer(x.cpu())

    def test_no_wrong_tangent(self):
        x, forward_ad = self.rows(2), torch.autograd.forward_ad
        with self.refuses("no gradient"), forward_ad.dual_level():
            self.layer(forward_ad.make_dual(x, x))
        with self.refuses("no gradient"):
            torch.func.jvp(self.layer, (x,), (x,))
        with self.refuses("no gradient"):
            torch.func.grad(lambda x: self.layer(x).sum())(x)
        with self.refuses("transform of torch.func"):
            torch.func.vmap(self.layer)(x[None])
        outputs = list(self.layer.evaluate(x).values())
        with self.refuses("no gradient"):
            torch.ops.moec.run(self.layer.key, [x.requires_grad_()], outputs)

    def test_exported_program_finds_no_other_layer(self):
        layer, saved = self.layer, self.new_path(".pt2")

        class Block(torch.nn.Module):
            def forward(self, x):
                return layer(x)

        x = self.rows(3)
        program = torch.export.export(Block(), (x,), strict=True)
        self.assert_equal(program.module()(x), layer(x))
        with self.refuses("but got ExportedProgram. It reads no torch module"):
            moec.compile(program)
        torch.export.save(program, saved)
        other = """if True:
            import sys, torch, moec.torch
            artifact = moec.compile(sys.argv[1], activations="bf16", max_tokens=3)
            layers = [artifact.bind(sys.argv[1], 1) for _ in range(99)]
            program = torch.export.load(sys.argv[2])
            try:
                program.module()(*program.example_inputs[0])
            except moec.Error as error:
                print(error)"""
        output = self.finish(self.start_python("-c", other, self.path, saved))
        self.assertIn("only in the process that traced it", output)

    def test_op(self):
        x = self.rows(3)
        outputs = list(self.layer.evaluate(x).values())
        arguments = (self.layer.key, [x], outputs)
        torch.library.opcheck(torch.ops.moec.run.default, arguments)
        del self.layer
        gc.collect()
        with self.refuses("keep a layer alive"):
            torch.ops.moec.run(*arguments)

    @each(["default", "reduce-overhead"])
    def test_compile(self, mode):
        if mode != "default":
            self.need_gpu()

        def block(layer, x):
            return layer(x + x) * 2

        compiled = torch.compile(block, fullgraph=True, dynamic=True, mode=mode)
        for layer in (self.layer, self.artifact.bind(self.path, 1)):
            for tokens in (3, 3, 3, 40):
                x = self.rows(tokens)
                self.assert_equal(compiled(layer, x), block(layer, x))

    def test_current_stream(self):
        self.need_gpu()
        x, late = self.rows(40), torch.zeros_like(self.rows(40))
        expected = self.layer(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)
            y = self.layer(late.copy_(x))
        torch.cuda.synchronize()
        self.assert_equal(y, expected)

    def test_cuda_graph(self):
        self.need_gpu()
        x, graph = self.rows(1), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = self.layer(x)
        for _ in range(3):
            self.layer(self.rows(MAX_TOKENS))
            x.copy_(self.rows(1))
            graph.replay()
            self.assert_equal(y, self.layer(x))
