"""An artifact of moec 0.1.0 refuses a model whose block is not the one it was for."""

import json
import shutil
from dataclasses import replace

from release import INPUTS

from moec_testing.families import FAMILIES
from moec_testing.testcase import ToolTest, each

GROUPS = {"expert_group_count": 2, "expert_group_used_count": 1}
KEYS = FAMILIES["deepseek2"].keys | GROUPS
DEEPSEEK = replace(
    FAMILIES["deepseek2"],
    hidden=256,
    width=32,
    shared_width=32,
    experts=4,
    used=2,
    formats={"ffn_gate_exps": "q4_k", "ffn_up_exps": "q4_k"},
    keys=KEYS,
)


def without(key):
    return {"keys": {name: value for name, value in KEYS.items() if name != key}}


OTHERS = {
    "ffn_down_exps.scale": {"expert_scales": True},
    "expert_gating_func is 1, not 2": without("expert_gating_func"),
    "expert_weights_norm is 0, not 1": without("expert_weights_norm"),
    "expert_weights_scale is 1, not 2.5": without("expert_weights_scale"),
    "expert_used_count is 1, not 2": {"used": 1},
}


class OtherModels(ToolTest):
    def binding(self, artifact, model, hidden):
        files = ["--input", self.save(self.normal(1, hidden)), "--output=y.npy"]
        return ["moe-run", INPUTS / artifact, "--weights", model, *files]

    def test_other_weights_of_the_same_block(self):
        model = replace(DEEPSEEK, seed=1).write(self.new_path(".gguf"))
        self.tool(*self.binding("cpu.moe", model, 256))

    @each(list(OTHERS))
    def test_gguf(self, message):
        model = replace(DEEPSEEK, **OTHERS[message]).write(self.new_path(".gguf"))
        self.assert_refuses(message, *self.binding("cpu.moe", model, 256))

    def test_checkpoint(self):
        folder = shutil.copytree(INPUTS / "checkpoint", self.new_path(""))
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"norm_topk_prob": 0}))
        arguments = self.binding("checkpoint.moe", folder, 32)
        self.assert_refuses("expert_weights_norm is 0, not 1", *arguments)
