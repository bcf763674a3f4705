"""One of two ranks that share layers in each of vLLM's ways. Rank 0 saves sums."""

import sys
from pathlib import Path

import engine
import numpy as np
import torch

from moec_testing.checkpoint_formats import Fp8, PackedInt4
from moec_testing.checkpoints import Checkpoint

# Five experts make the shards uneven.
MODELS = {
    "bf16": Checkpoint(experts=5),
    "fp8": Checkpoint(Fp8(), experts=5, width=256),
    "int4": Checkpoint(PackedInt4(32), experts=5),
}
WAYS = ("tensor", "expert")


def batches(model):
    x, logits = engine.inputs_for(model)
    only_the_first_rank = logits - 100 * (torch.arange(model.experts) >= 3)
    return {"even": (x, logits), "idle rank": (x, only_the_first_rank)}


def check_padding(block):
    """The id -1 must not find the last expert."""
    x, _ = engine.inputs_for(MODELS["bf16"])
    ids = torch.full((len(x), 2), -1, dtype=torch.int32)
    assert not block.layer.forward_modular(x, torch.ones(ids.shape), ids).any()


def check_one_verdict(rank):
    config = engine.configs.VllmConfig()
    config.offload_config.uva.cpu_offload_gb = rank
    engine.Block(MODELS["bf16"], config=config).load(MODELS["bf16"])
    assert "moec" not in config.additional_config


def main(folder, rank):
    engine.start(folder, rank, 2)
    for name, model in MODELS.items():
        for way in WAYS:
            config = engine.configs.VllmConfig()
            config.parallel_config.enable_expert_parallel = way == "expert"
            block = engine.Block(model, config=config).load(model)
            assert config.additional_config["moec"]
            held = (3, 2)[rank] if way == "expert" else 5
            assert block.layer.local_num_experts == held
            check_padding(block)
            for batch, inputs in batches(model).items():
                y = block(*inputs).float().numpy()
                if rank == 0:
                    np.save(folder / f"{name} {way} {batch}.npy", y)
    check_one_verdict(rank)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
