"""Binding compares the settings that a model's tensors do not show."""

from dataclasses import replace

from moec_testing.models import MoeModel
from moec_testing.testcase import ToolTest

MODEL = MoeModel(
    architecture="deepseek2",
    hidden=64,
    width=32,
    keys={"expert_weights_norm": True, "expert_gating_func": 2},
)


class Settings(ToolTest):
    def write(self, used=MODEL.used, **keys):
        model = replace(MODEL, used=used, keys={**MODEL.keys, **keys})
        return model.write(self.new_path(".gguf"))

    def compile(self, *flags):
        path = self.new_path(".moe")
        flags = ["--target=cpu", "--max-tokens=1", *flags]
        self.tool("moe-compile", self.write(), *flags, "-o", path)
        return path

    def test_refuses_only_a_model_that_routes_otherwise(self):
        flags = [self.compile(), "--input", self.save(self.normal(1, MODEL.hidden))]
        flags += ["--output=y.npy", "--weights"]
        for message, other in {
            "expert_used_count is 3, not 2": self.write(used=3),
            "expert_weights_scale is 2.5, not 1": self.write(expert_weights_scale=2.5),
            "expert_weights_norm is 0, not 1": self.write(expert_weights_norm=False),
            "expert_gating_func is 1, not 2": self.write(expert_gating_func=1),
            "expert_group_count is 2, not 1": self.write(expert_group_count=2),
        }.items():
            self.assert_refuses(
                f"its {message}; compile this", "moe-run", *flags, other
            )
        same = self.write(expert_weights_scale=0.0, expert_group_count=1)
        self.tool("moe-run", *flags, same)

    def test_external_routing_ignores_the_router(self):
        other = self.write(used=3, expert_weights_scale=2.5)
        self.tool("moe-bench", self.compile("--routing=external"), "--weights", other)
