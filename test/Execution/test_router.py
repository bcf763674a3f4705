"""The router's product keeps f32's precision in each of its schedules."""

from moec_testing.execution import ExecutionTest
from moec_testing.gguf_writer import Tensor, write_gguf
from moec_testing.graph import Graph, T
from moec_testing.models import MoeModel
from moec_testing.testcase import each


class Router(ExecutionTest):
    @each([(3, 64), (12, 515), (70, 203), (512, 512)])
    def test_logits(self, case):
        g = Graph()
        x = g.input("x", (T, case[1]))
        g.outputs = {"logits": g.mul_mat(g.weight("router", case, "f32"), x)}
        weights = self.new_path(".gguf")
        tensors = {"router.0": Tensor.random("f32", case, self.rng)}
        write_gguf(weights, {"general.architecture": "test"}, tensors)
        # Or the lone product would be taken for a shared expert, and rounded.
        compiled = self.compile(g.text(), 2049, "--no-fuse=shared", weights=weights)
        compiled.check({"x": self.normal(2049, case[1])}, [1, 7, 50], tolerance=2e-6)

    def test_long_batch_with_many_experts(self):
        model = MoeModel(hidden=128, width=32, experts=96, used=6)
        self.compile(model, 700).check({"x": self.normal(700, 128)}, tokens=[129])
