"""No change of a parameter or of the activation leaves a stale copy in use."""

import contextlib
import copy
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import numpy as np
from tiny_models import GPT_OSS, QWEN3, TransformersTest, experts_of, torch

from moec_testing.testcase import each

# The CPU reads a copy of transposed weights. A GPU reads a copy of any.
FAMILIES = {"transposed": GPT_OSS, "plain": QWEN3}


def replace_parameter(module):
    module.down_proj = torch.nn.Parameter(-module.down_proj)


def replace_data(module):
    module.down_proj.data = -module.down_proj


def swap(module):
    torch.utils.swap_tensors(module.down_proj, torch.nn.Parameter(-module.down_proj))


def copy_into_state_dict(module):
    for value in module.state_dict().values():
        value.data.copy_(-value)


def fused_step(module):
    parameter = module.down_proj
    parameter.grad = torch.ones(parameter.shape, device=parameter.device)
    torch.optim.SGD([parameter], lr=0.5, fused=True).step()


def write_one_element(module):
    torch.from_dlpack(module.down_proj.detach())[:, 3, 5] = 50


def ignore_torch_function(module):
    with torch._C.DisableTorchFunction():
        module.down_proj.data.neg_()


CHANGES = {
    "in place": lambda module: module.down_proj.neg_(),
    "through data": lambda module: module.down_proj.data.neg_(),
    "as out": lambda module: torch.neg(module.down_proj.clone(), out=module.down_proj),
    "foreach": lambda module: torch._foreach_neg_(list(module.parameters())),
    "storage": lambda module: module.down_proj.untyped_storage()[:4096].fill_(0),
    "new data": replace_data,
    "new parameter": replace_parameter,
    "swap": swap,
    "load_state_dict": lambda module: module.load_state_dict(
        {name: -tensor for name, tensor in module.state_dict().items()}
    ),
    "state dict's data": copy_into_state_dict,
    "fused SGD": fused_step,
    "one element, through DLPack": write_one_element,
    "unseen by __torch_function__": ignore_torch_function,
}


def lend_numpy_memory(module):
    array = module.down_proj.numpy().copy()
    module.down_proj.data = torch.from_numpy(array)
    return torch.from_numpy(array)


def share_with_process(module):
    """Another mapping of the same memory, as a process would have."""
    storage = module.down_proj.share_memory_().untyped_storage()
    mapping = torch.UntypedStorage._new_shared_fd_cpu(*storage._share_fd_cpu_())
    return torch.empty(0).set_(mapping)


ALIASES = {
    "state dict": lambda module: module.state_dict()["down_proj"].data,
    "view": lambda module: module.down_proj[1:],
    "DLPack": lambda module: torch.from_dlpack(module.down_proj),
    "numpy": lambda module: module.down_proj.numpy(),
    "numpy's memory": lend_numpy_memory,
    "shared memory": share_with_process,
}
ON_HOST_ONLY = {"numpy", "numpy's memory", "shared memory"}


class Changes(TransformersTest):
    def make(self, family):
        self.module = experts_of(self.build(*family))[0].requires_grad_(False)
        self.twin = copy.deepcopy(self.module)
        self.twin.config._experts_implementation = "eager"

    def agree(self):
        self.assert_follows(self.module, self.twin)

    @each(CHANGES)
    def test_weights(self, change):
        for family in FAMILIES.values():
            self.make(family)
            for _ in range(2):
                self.agree()
                change(self.module)
                change(self.twin)
            self.agree()

    @each(list(ALIASES))
    def test_alias_that_lives_on(self, name):
        if self.on_gpu and name in ON_HOST_ONLY:
            self.skipTest("this is host memory")
        for family in FAMILIES.values():
            is_copied = self.on_gpu or family is GPT_OSS
            for is_packed in (False, True):
                self.make(family)
                if is_packed:
                    self.agree()
                aliases = [ALIASES[name](each) for each in (self.module, self.twin)]
                expected = self.falls_back("down_proj could go stale")
                with expected if is_copied else contextlib.nullcontext():
                    for _ in range(3):
                        self.agree()
                        aliases[0] *= -2
                        aliases[1] *= -2
                del aliases
                self.agree()
                if "memory" not in name:
                    self.assertIsNotNone(self.module._moec.packing)

    def test_write_through_numpy(self):
        if self.on_gpu:
            self.skipTest("numpy has no arrays on a GPU")
        self.make(GPT_OSS)
        self.agree()
        for module in (self.module, self.twin):
            np.asarray(module.gate_up_proj_bias)[:, ::2] += 1
        self.agree()

    def test_broadcast(self):
        """Between two threads, on the loopback interface."""
        dist, store = torch.distributed, torch.distributed.HashStore()

        def join(rank, tensor):
            group = dist.ProcessGroupGloo(store, rank, 2, timedelta(seconds=60))
            dist.broadcast(tensor, group=group, group_src=0)
            group.barrier().wait()

        self.make(GPT_OSS)
        self.agree()
        tensors = [self.twin.down_proj.neg_(), self.module.down_proj]
        self.enterContext(mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(join, range(2), tensors))
        self.agree()

    def test_collective_finds_the_parameter_on_its_device(self):
        """As NCCL needs it."""
        dist = torch.distributed

        class Group(dist.ProcessGroup):
            def broadcast(self, tensors, options):
                with torch._C.DisableTorchFunction():
                    devices.append(str(tensors[0].data.neg_().device))

        devices = []
        self.make(GPT_OSS)
        self.agree()
        for module in (self.module, self.twin):
            dist.broadcast(module.down_proj, group=Group(0, 1), group_src=0)
        self.assertEqual(devices, [self.device] * 2)
        self.agree()

    def test_inference_mode(self):
        with torch.inference_mode():
            self.make(GPT_OSS)
            self.agree()
            self.module.down_proj.neg_()
            self.twin.down_proj.neg_()
            self.agree()
        self.assertTrue(self.module.down_proj.equal(self.twin.down_proj))
        self.agree()

    def test_functional_call(self):
        self.make(GPT_OSS)
        self.agree()
        other, inputs = experts_of(self.build(*GPT_OSS))[0], self.routed(9)
        expected = self.eager(other, *inputs)
        call = torch.func.functional_call
        y = call(self.module, dict(other.named_parameters()), inputs)
        self.assert_near(y, expected)
        with self.falls_back("not a plain parameter"):
            self.assert_near(call(self.module, other.state_dict(), inputs), expected)
        self.agree()
        self.check(other)

    def test_parameter_of_two_modules(self):
        self.make(GPT_OSS)
        other = copy.deepcopy(self.module)
        other.down_proj = self.module.down_proj
        warnings.filterwarnings("ignore", "moec leaves")
        for _ in range(3):
            self.agree()
            self.assert_follows(other, self.twin)
            other.down_proj.neg_()
            self.twin.down_proj.neg_()

    def test_activation(self):
        self.make(QWEN3)
        constants = [2.0]

        def scaled(*arguments):
            return arguments[-1].tanh() * constants[0]

        self.agree()
        with mock.patch.object(type(self.module.act_fn), "forward", scaled):
            self.agree()
            constants[0] = 3.0
            self.agree()
        self.module.act_fn = self.twin.act_fn = torch.nn.GELU()
        self.agree()
        self.module.act_fn = self.twin.act_fn = torch.nn.Hardtanh(-1, 1)
        self.agree()
        self.module.act_fn.max_val = 0.25
        self.agree()

    def test_constants_of_a_gate(self):
        self.make(GPT_OSS)
        self.agree()
        self.module.limit = self.twin.limit = 1.0
        self.agree()
        self.module.alpha = self.twin.alpha = torch.tensor(0.5, device=self.device)
        with self.falls_back("tensor"):
            self.agree()

    def test_layout(self):
        self.make(GPT_OSS)
        self.agree()
        self.module.has_bias = False
        self.twin.gate_up_proj_bias.zero_()
        self.twin.down_proj_bias.zero_()
        with self.falls_back("does not know its tensor gate_up_proj_bias"):
            self.agree()
