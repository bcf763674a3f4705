"""A layer that moec has taken, while vLLM serves."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from vllm_case import VllmTest

import moec
from moec_testing.checkpoint_formats import Floats, Fp8, Int4, Nvfp4, PackedInt4
from moec_testing.checkpoints import Checkpoint
from moec_testing.testcase import each

STORAGES = {
    "bf16": Floats(),
    "fp8": Fp8(),
    "nvfp4": Nvfp4(),
    "int4": PackedInt4(32),
    "awq": Int4("awq"),
}


def storages_of(block):
    found = (each.untyped_storage() for each in block.parameters())
    return {each.data_ptr(): each.nbytes() for each in found}


class Serving(VllmTest):
    @each([0, 1, 300])
    def test_tokens(self, tokens):
        model = Checkpoint()
        self.check(self.load(model)[0], model, tokens)

    @each(STORAGES)
    def test_one_copy(self, storage):
        model = Checkpoint(storage)
        block, _ = self.load(model)
        size = sum(storages_of(block).values())
        in_file = sum(each.nbytes for each in self.engine.tensors_of(model).values())
        self.assertLess(size, 1.12 * in_file)

    @each(
        {
            f"{name}, {how}": (storage, how)
            for name, storage in STORAGES.items()
            for how in ("direct", "layerwise")
        }
    )
    def test_new_weights_land_where_the_old_were(self, case):
        from vllm.model_executor.model_loader import reload

        self.enterContext(mock.patch.dict("os.environ", VLLM_RELOAD_MODE=case[1]))
        first = Checkpoint(case[0])
        block = self.engine.Block(first)
        reload.record_metadata_for_reloading(block)
        places = storages_of(block.load(first))
        for seed in (2, 3):
            model = Checkpoint(case[0], seed=seed)
            with block.loading():
                reload.start_reload(block)
                block.load_weights(self.engine.tensors_of(model))
                reload.finish_reload(block, self.engine.SETTINGS, self.engine.CPU)
            self.assertEqual(storages_of(block), places)
            self.check(block, model)

    def test_weights_that_vllm_would_not_process(self):
        model = Checkpoint()
        block, _ = self.load(model)
        with self.assertRaisesRegex(moec.Error, "packed these weights; update them"):
            block.load_weights(self.engine.tensors_of(Checkpoint(seed=2)))
        self.check(block, model)

    def test_in_a_traced_graph(self):
        torch, model = self.engine.torch, Checkpoint()
        block, _ = self.load(model)
        traced = torch.compile(
            block.layer.forward_modular, backend="aot_eager", fullgraph=True
        )
        x, logits = self.engine.inputs_for(model)
        routing = block.runner.router.select_experts(x, logits, torch.int32)
        with self.engine.set_forward_context(None, block.config):
            self.assertTrue(torch.equal(traced(x, *routing), block(x, logits)))

    def test_two_ranks_against_one(self):
        folder = self.new_path("")
        folder.mkdir()
        script = Path(__file__).with_name("ranks.py")
        ranks = [
            subprocess.Popen([sys.executable, script, folder, str(rank)])
            for rank in range(2)
        ]
        for rank in ranks:
            self.addCleanup(rank.kill)
        self.assertEqual([rank.wait(600) for rank in ranks], [0, 0])

        import ranks as cases

        for name, model in cases.MODELS.items():
            block, _ = self.load(model)
            for batch, inputs in cases.batches(model).items():
                alone = block(*inputs).float().numpy()
                for way in cases.WAYS:
                    shared = np.load(folder / f"{name} {way} {batch}.npy")
                    self.assert_close(shared, alone, 2e-2)
