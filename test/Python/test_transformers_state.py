"""What happens to a model after its experts are packed."""

import copy
import gc
import io
import pickle
import weakref

from tiny_models import (
    EXPERTS,
    GPT_OSS,
    HIDDEN,
    QWEN3,
    TransformersTest,
    experts_of,
    torch,
    transformers,
)

import moec
from moec_testing import settings
from moec_testing.testcase import each


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


class State(TransformersTest):
    def setUp(self):
        super().setUp()
        # Its weights are transposed, so even the CPU reads a copy.
        self.model = self.build(*GPT_OSS)
        self.module = experts_of(self.model)[0]

    def test_packs_once(self):
        inputs = self.routed(9)
        self.module(*inputs)
        packing = self.module._moec.packing
        self.model.eval().requires_grad_(False).zero_grad()
        self.assertEqual(str(self.module.down_proj.device), self.device)
        self.assertEqual(self.module.down_proj.shape, (EXPERTS, 32, HIDDEN))
        self.assertGreater(self.model.get_memory_footprint(), 0)
        with torch.enable_grad():
            self.model(torch.ones(1, 1, dtype=torch.long, device=self.device))
        self.assertIs(self.module._moec.packing, packing)

    def test_stops_packing_what_is_used_all_the_time(self):
        packings, twin = 0, copy.deepcopy(self.module)
        with self.falls_back("used too often"):
            for _ in range(100):
                self.assert_follows(self.module, twin)
                packings += self.module._moec.packing is not None
                self.module.down_proj.norm()
        self.assertLess(packings, 20)
        inputs = self.routed(1)
        for _ in range(100):
            self.module(*inputs)
        self.assertIsNotNone(self.module._moec.packing)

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
        def through_folder(model):
            model.save_pretrained(self.folder)
            return transformers.AutoModelForCausalLM.from_pretrained(
                self.folder, experts_implementation="moec", device_map=self.device
            )

        inputs = self.routed(9)
        expected = self.eager(self.module, *inputs)
        for clone in (through_folder, copy.deepcopy, through_pickle):
            self.assert_near(self.module(*inputs), expected)
            other = experts_of(clone(self.model))[0]
            self.assertIs(type(other.down_proj), torch.nn.Parameter)
            self.assertEqual(str(other.down_proj.device), self.device)
            self.assert_near(other(*inputs), expected)

    def test_shallow_copy(self):
        twin = copy.deepcopy(self.module)
        self.assert_follows(self.module, twin)
        other = copy.copy(self.module)
        other.limit = 1.0
        self.check(other)
        self.assert_follows(self.module, twin)

    @each(
        {
            "unpack": lambda model: moec.transformers.unpack(model),
            "train": lambda model: model.train(),
            "eager": lambda model: model.set_experts_implementation("eager"),
            "move": lambda model: model.to(model.device),
        }
    )
    def test_packed_weights_are_freed(self, action):
        self.module(*self.routed(9))
        packing = weakref.ref(self.module._moec.packing)
        action(self.model)
        self.assertIsNone(packing())
        for parameter in self.module.parameters():
            self.assertIs(type(parameter), torch.nn.Parameter)
            self.assertEqual(str(parameter.device), self.device)

    def test_a_cast_frees_weights_that_are_read_in_place(self):
        module = experts_of(self.build(*QWEN3))[0].bfloat16()
        x, ids, weights = self.routed(9)
        module(x.bfloat16(), ids, weights)
        state, original = module._moec, weakref.ref(module.down_proj.untyped_storage())
        packing = state.packing
        self.assertTrue(state.can_replay(packing) or packing.is_copy)
        module.float()
        self.assertIsNone(original())
        self.assertFalse(state.can_replay(packing))
        self.assert_near(module(x, ids, weights), self.eager(module, x, ids, weights))

    @each({"copied": GPT_OSS, "read in place": QWEN3})
    def test_discarded_originals(self, family):
        model = self.build(*family)
        module, inputs = experts_of(model)[0], self.routed(9)
        expected = self.eager(module, *inputs)
        original = weakref.ref(module.down_proj.untyped_storage())
        moec.transformers.discard_originals(model)
        self.assert_near(module(*inputs), expected)
        if family is GPT_OSS or self.on_gpu:
            self.assertTrue(original() is None)
        for use in (
            lambda: model.save_pretrained(self.folder),
            lambda: torch.save(model, io.BytesIO()),
            lambda: torch.save(module.down_proj, io.BytesIO()),
            lambda: pickle.dumps(model),
            lambda: copy.deepcopy(model),
            lambda: model.double(),
            lambda: module.down_proj.data.zero_(),
        ):
            with self.refuses("discard_originals has freed them"):
                use()
            self.assert_near(module(*inputs), expected)
        model.set_experts_implementation("eager")
        with self.refuses("discard_originals has freed them"):
            module(*inputs)

    def test_gpu_holds_one_copy(self):
        self.need_gpu()
        sizes = {"hidden_size": 256, "moe_intermediate_size": 256}
        module = experts_of(self.build(QWEN3[0], {**QWEN3[1], **sizes}))[0]
        x, ids, weights = self.routed(1)
        inputs = (x.repeat(1, 4), ids, weights)
        gc.collect()
        before = torch.cuda.memory_allocated()
        module(*inputs)
        # Each row of f32 has a byte for its scale.
        rows = len(module.gate_up_proj) * 3 * 256
        self.assertEqual(torch.cuda.memory_allocated(), before + rows)

    @each({"rows": False, "columns": True})
    def test_hopper_reads_16_bit_floats_in_place(self, is_transposed):
        self.need_gpu()
        if settings.target() != "sm_90a":
            self.skipTest("other cards pack them")
        options = {**QWEN3[1], "moe_intermediate_size": 64}
        module = experts_of(self.build(QWEN3[0], options).bfloat16())[0]
        inputs = self.routed(40, torch.bfloat16)
        expected = self.eager(module, *inputs)
        if is_transposed:
            module.is_transposed = True
            for parameter in module.parameters():
                parameter.data = parameter.data.mT.contiguous()
        kept = module.state_dict()
        first = module(*inputs)
        self.assert_near(first, expected)
        self.assertFalse(module._moec.packing.is_copy)
        kept["down_proj"].mul_(2)
        self.assertTrue(torch.equal(module(*inputs), 2 * first))
