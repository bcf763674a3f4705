"""What happens to a model after its experts are packed."""

import copy
import gc
import weakref

from tiny_models import (
    GPT_OSS,
    QWEN3,
    TransformersTest,
    experts_of,
    torch,
    transformers,
)

import moec
from moec_testing.testcase import each


def replace_parameter(module):
    module.down_proj = torch.nn.Parameter(-module.down_proj)


def replace_data(module):
    module.down_proj.data = -module.down_proj


CHANGES = {
    "in place": lambda module: module.down_proj.neg_(),
    "through data": lambda module: module.down_proj.data.neg_(),
    "bias": lambda module: module.gate_up_proj_bias.add_(1),
    "new data": replace_data,
    "new parameter": replace_parameter,
    "state dict": lambda module: module.load_state_dict(
        {name: -tensor for name, tensor in module.state_dict().items()}
    ),
}


class State(TransformersTest):
    def setUp(self):
        super().setUp()
        # Its weights are transposed, so even the CPU reads a copy.
        self.model = self.build(*GPT_OSS)
        self.module = experts_of(self.model)[0]

    @each(CHANGES)
    def test_changed_weights(self, change):
        self.check(self.module)
        change(self.module)
        self.check(self.module)

    def test_changed_weights_in_inference_mode(self):
        with torch.inference_mode():
            module = experts_of(self.build(*GPT_OSS))[0]
            self.check(module)
            module.down_proj.neg_()
            self.check(module)

    def test_packs_once(self):
        self.check(self.module)
        packing = self.module._moec
        self.model.state_dict()
        self.check(self.module, tokens=1)
        self.assertIs(self.module._moec, packing)

    def test_training(self):
        optimizer = torch.optim.SGD(self.module.parameters(), lr=0.1)
        before = self.module.down_proj.detach().clone()
        self.check(self.module)
        for training in (True, False):
            with torch.enable_grad(), self.falls_back("no gradients"):
                self.module.train(training)(*self.routed(9)).sum().backward()
            optimizer.step()
            self.assertFalse(self.module.down_proj.equal(before))
            self.check(self.module.eval())

    def test_parametrized_weights(self):
        self.check(self.module)
        inputs = self.routed(9)
        twin = copy.deepcopy(self.module)
        twin.down_proj.tanh_()
        torch.nn.utils.parametrize.register_parametrization(
            self.module, "down_proj", torch.nn.Tanh()
        )
        with self.falls_back("down_proj is not a plain parameter"):
            self.assert_near(self.module(*inputs), self.eager(twin, *inputs))

    def test_wrong_inputs(self):
        x, ids, weights = self.routed(4)
        self.module(x, ids, weights)
        with self.refuses(r"ids must be int32 \[4, 2\]"):
            self.module(x, ids[:3], weights[:3])
        with self.refuses(r"x must be float32 \[4, 64\]"):
            self.module(x[:, :32], ids, weights)

    def test_saving_and_copying(self):
        inputs = self.routed(9)
        expected = self.module(*inputs)
        self.model.save_pretrained(self.folder)
        loaded = transformers.AutoModelForCausalLM.from_pretrained(self.folder)
        for model in (loaded.to(self.device), copy.deepcopy(self.model)):
            self.assert_near(experts_of(model)[0](*inputs), expected)

    def test_unpack(self):
        self.check(self.module)
        layer = weakref.ref(self.module._moec._layer)
        self.module.limit = 1.0
        moec.transformers.unpack(self.model)
        self.assertIsNone(layer())
        for parameter in self.module.parameters():
            self.assertIs(type(parameter), torch.nn.Parameter)
            self.assertEqual(str(parameter.device), self.device)
        self.check(self.module)

    def test_discarded_originals(self):
        inputs = self.routed(9)
        expected = self.eager(self.module, *inputs)
        original = weakref.ref(self.module.down_proj.untyped_storage())
        moec.transformers.discard_originals(self.model)
        for _ in range(2):
            self.assert_near(self.module(*inputs), expected)
        self.assertTrue(original() is None)
        with self.refuses("discard_originals has freed them"):
            self.model.save_pretrained(self.folder)
        self.model.set_experts_implementation("eager")
        with self.refuses("discard_originals has freed them"):
            self.module(*inputs)

    def test_gpu_holds_one_copy(self):
        self.need_gpu()
        sizes = {"hidden_size": 256, "moe_intermediate_size": 256}
        module = experts_of(self.build(QWEN3[0], {**QWEN3[1], **sizes}))[0]
        x, ids, weights = self.routed(1)
        inputs = (x.repeat(1, 4), ids, weights)
        gc.collect()
        before = torch.cuda.memory_allocated()
        module(*inputs)
        self.assertEqual(torch.cuda.memory_allocated(), before)

    def test_compile(self):
        """Nothing has run before, so the experts are packed during the trace."""
        tokens = torch.randint(1, 32, (1, 5), device=self.device)
        graphs = []
        compiled = torch.compile(
            lambda: self.model(tokens, use_cache=False).logits,
            fullgraph=True,
            backend=lambda graph, _: graphs.append(graph) or graph,
        )
        for count in (1, 2):
            for _ in range(2):
                self.assert_near(compiled(), self.model(tokens).logits, 1e-5)
            self.assertEqual(len(graphs), count)
            self.assertEqual(graphs[-1].code.count("torch.ops.moec."), 2)
            self.module.down_proj.neg_()
            with self.refuses("may have changed"):
                compiled()
            moec.transformers.unpack(self.model)

    def test_compile_with_cuda_graphs(self):
        self.need_gpu()
        compiled = torch.compile(self.module, fullgraph=True, mode="reduce-overhead")
        for _ in range(4):
            inputs = self.routed(3)
            self.assert_near(compiled(*inputs), self.eager(self.module, *inputs))
