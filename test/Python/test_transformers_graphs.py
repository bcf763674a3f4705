"""Experts under torch.compile, torch.export, CUDA graphs and torch.func."""

import copy
import warnings
import weakref

from tiny_models import GPT_OSS, TransformersTest, experts_of, torch

import moec
from moec_testing.testcase import each


class GraphTest(TransformersTest):
    def setUp(self):
        super().setUp()
        # Its weights are transposed, so even the CPU reads a copy.
        self.model = self.build(*GPT_OSS).requires_grad_(False)
        self.module = experts_of(self.model)[0]
        self.twin = copy.deepcopy(self.module)
        self.twin.config._experts_implementation = "eager"

    def negate(self):
        for module in (self.module, self.twin):
            module.state_dict()["down_proj"].data.neg_()


class Compiled(GraphTest):
    def compile_logits(self):
        """Returns the function, and the list of its graphs."""
        self.tokens, graphs = torch.randint(1, 32, (1, 5), device=self.device), []
        compiled = torch.compile(
            lambda: self.model(self.tokens, use_cache=False).logits,
            fullgraph=True,
            backend=lambda graph, _: graphs.append(graph) or graph,
        )
        return compiled, graphs

    @each(["packed before", "packed by the trace"])
    def test_one_graph_follows_changes(self, case):
        compiled, graphs = self.compile_logits()
        twin = copy.deepcopy(self.model)
        if case == "packed before":
            self.model(self.tokens)
        for change in (
            lambda module: None,
            lambda module: module.down_proj.data.neg_(),
            lambda module: setattr(module, "limit", 0.5),
        ):
            change(self.module)
            change(experts_of(twin)[0])
            self.assert_near(compiled(), twin(self.tokens).logits, 1e-5)
            packing = weakref.ref(self.module._moec.packing)
            self.assert_near(compiled(), twin(self.tokens).logits, 1e-5)
            self.assertIs(self.module._moec.packing, packing())
        (graph,) = graphs
        self.assertEqual(graph.code.count("torch.ops.moec."), 2)

    def test_another_model(self):
        other = experts_of(self.build(*GPT_OSS))[0]
        run = torch.compile(lambda module, *inputs: module(*inputs), fullgraph=True)
        for module, twin in [(self.module, self.twin), (other, copy.deepcopy(other))]:
            inputs = self.routed(3)
            self.assert_near(run(module, *inputs), self.eager(twin, *inputs))

    def test_graph_that_reads_the_parameters(self):
        """It must not take a parameter that has since moved to the host."""
        graphs = []
        run = torch.compile(
            self.module, backend=lambda graph, _: graphs.append(graph) or graph
        )
        warnings.filterwarnings("ignore", "moec leaves")
        inputs = self.routed(3)
        for is_unpacked in (True, True, False):
            self.module(*inputs)
            if is_unpacked:
                self.model.train().eval()
            with torch.enable_grad():
                self.assert_near(run(*inputs), self.eager(self.twin, *inputs))
            self.assertEqual(len(graphs), 1 if is_unpacked else 2)


class Exported(GraphTest):
    @each({"strict": True, "not strict": False})
    def test_program_holds_its_own_experts(self, is_strict):
        inputs = self.routed(3, torch.bfloat16)
        self.model.bfloat16()
        self.module(*inputs)
        with self.falls_back("must hold its own weights"):
            program = torch.export.export(self.module, inputs, strict=is_strict)
        self.assertNotIn("moec", program.graph_module.code)
        torch.export.save(program, saved := self.new_path(".pt2"))
        expected = self.eager(self.twin, *inputs)
        self.negate()
        self.assert_near(torch.export.load(saved).module()(*inputs), expected, 2e-2)

    def test_make_fx(self):
        inputs = self.routed(3)
        self.module(*inputs)
        with self.falls_back("must hold its own weights"):
            graph = torch.fx.experimental.proxy_tensor.make_fx(self.module)(*inputs)
        self.assertNotIn("moec", graph.code)
        self.assert_near(graph(*inputs), self.eager(self.twin, *inputs))


def dual_number(function, x):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x))).tangent


def backward(function, x):
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        return torch.autograd.grad(function(x).square().sum(), x)[0]


DERIVATIVES = {
    "backward": backward,
    "forward_ad": dual_number,
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,))[1],
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).square().sum())(x),
    "vmap": lambda f, x: torch.func.vmap(f)(torch.stack([x, -x])),
    "jacfwd": lambda f, x: torch.func.jacfwd(lambda x: f(x).sum(0))(x).flatten(1),
}


class Transformed(GraphTest):
    @each(DERIVATIVES)
    def test_frozen_model(self, derive):
        x, ids, weights = self.routed(3)
        reference = self.twin
        if derive in (DERIVATIVES["vmap"], DERIVATIVES["jacfwd"]):
            reference.config._experts_implementation = "batched_mm"
        for value, bind in (
            (x, lambda module: lambda x: module(x, ids, weights)),
            (weights, lambda module: lambda weights: module(x, ids, weights)),
        ):
            self.assert_follows(self.module, self.twin)
            with self.falls_back("no gradients|torch.func"):
                actual = derive(bind(self.module), value)
            self.assert_near(actual, derive(bind(reference), value), 1e-3)

    def test_tangent_through_a_compiled_model(self):
        x, ids, weights = self.routed(3)
        run = torch.compile(lambda x: self.module(x, ids, weights), backend="eager")
        run(x)
        with self.falls_back("no gradients"):
            actual = dual_number(run, x)
        expected = dual_number(lambda x: self.twin(x, ids, weights), x)
        self.assert_near(actual, expected, 1e-3)


class CudaGraphs(GraphTest):
    def setUp(self):
        super().setUp()
        self.need_gpu()
        self.model.bfloat16()
        self.inputs = self.routed(3, torch.bfloat16)

    def capture(self):
        self.module(*self.inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = self.module(*self.inputs)
        return graph, y

    def assert_right(self, y):
        self.assert_near(y, self.eager(self.twin, *self.inputs), 2e-2)

    def change_limit(self):
        self.module.limit = self.twin.limit = 1.0

    def test_replay_is_never_stale(self):
        for change in (self.negate, self.change_limit):
            graph, y = self.capture()
            graph.replay()
            self.assert_right(y)
            change()
            with self.refuses("capture it again"):
                graph.replay()
        graph, y = self.capture()
        graph.replay()
        self.assert_right(y)

    def test_graph_of_transformers_keeps_its_parameters(self):
        alias = self.module.state_dict()
        with self.falls_back("could go stale"):
            graph, y = self.capture()
        del alias
        self.module(*self.inputs)
        self.negate()
        graph.replay()
        self.assert_right(y)

    def test_compiled(self):
        run = torch.compile(self.module, fullgraph=True, mode="reduce-overhead")
        for _ in range(2):
            for _ in range(4):
                self.inputs = self.routed(3, torch.bfloat16)
                self.assert_right(run(*self.inputs))
            self.negate()
        for _ in range(3):
            self.assert_right(run(*self.inputs))
        self.change_limit()
        with self.assertRaisesRegex(moec.Error, "call a compiled model again"):
            run(*self.inputs)
        self.assert_right(run(*self.inputs))
