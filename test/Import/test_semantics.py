"""Imported blocks compute what the architectures define, written out in numpy."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from moec_testing.families import FAMILIES
from moec_testing.testcase import ToolTest, each


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def silu(x):
    return x * sigmoid(x)


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def rms_norm(x):
    return x / np.sqrt(np.mean(x * x) + 1e-6)


def soft_cap(x, cap):
    return cap * np.tanh(x / cap)


def swiglu_oai(gate, up):
    gate = np.minimum(gate, 7)
    return gate * sigmoid(1.702 * gate) * (np.clip(up, -7, 7) + 1)


def clamped_after_silu(limit):
    return lambda gate, up: np.minimum(silu(gate), limit) * np.clip(up, -limit, limit)


def share(scores):
    return scores / scores.sum()


def scaled_share(scores):
    return 2.5 * share(scores)


@dataclass(frozen=True)
class Definition:
    score: Callable = softmax
    weigh: Callable = share
    activation: Callable = lambda gate, up: silu(gate) * up
    shared_activation: Callable | None = None
    ranks_logits: bool = False
    groups: tuple[int, int] = (1, 1)
    weighs_input: bool = False
    output_scale: float = 1


DEFINITIONS = {
    "llama": Definition(),
    "olmoe": Definition(weigh=np.copy),
    "qwen2moe": Definition(weigh=np.copy),
    "qwen35moe": Definition(),
    "gpt-oss": Definition(np.copy, softmax, swiglu_oai),
    "deepseek2": Definition(sigmoid, scaled_share, groups=(4, 2)),
    "deepseek4": Definition(
        lambda x: np.sqrt(np.log1p(np.exp(x))),
        scaled_share,
        lambda gate, up: silu(np.minimum(gate, 0.7)) * np.clip(up, -0.7, 0.7),
    ),
    "step35": Definition(
        sigmoid, np.copy, clamped_after_silu(0.7), clamped_after_silu(0.4)
    ),
    "llama4": Definition(sigmoid, np.copy, ranks_logits=True, weighs_input=True),
    "kimi-k3": Definition(
        sigmoid,
        scaled_share,
        lambda gate, up: soft_cap(gate, 0.8) * sigmoid(gate) * soft_cap(up, 1.5),
    ),
    "nemotron_h_moe": Definition(
        sigmoid, scaled_share, lambda _, up: np.maximum(up, 0) ** 2
    ),
    "gemma4": Definition(activation=lambda gate, up: gelu(gate) * up),
    "cohere2moe": Definition(sigmoid, np.copy, output_scale=0.5),
    "granite_swa": Definition(),
    "kolibri1": Definition(sigmoid, np.copy, ranks_logits=True),
    "inkling2": Definition(
        sigmoid, share, lambda gate, up: soft_cap(gate, 0.8) * sigmoid(gate) * up
    ),
    "nomic-bert-moe": Definition(weigh=np.copy, activation=lambda _, up: gelu(up)),
}


class Block:
    """One token at a time."""

    def __init__(self, model, definition):
        self.model, self.definition = model, definition
        self.tensors = {
            name.split(".", 2)[2]: tensor.blocks.view(np.float32).reshape(tensor.shape)
            for name, tensor in model.tensors().items()
        }

    def project(self, stem, x, expert=...):
        get = self.tensors.get
        if get(f"{stem}.weight") is None:
            return None
        y = get(f"{stem}.weight")[expert] @ x
        if expert is not ... and get(f"{stem}.scale") is not None:
            y = y * get(f"{stem}.scale")[expert]
        return y if get(f"{stem}.bias") is None else y + get(f"{stem}.bias")[expert]

    def feed_forward(self, suffix, activation, x, expert=...):
        gate, up, merged = (
            self.project(f"ffn_{part}{suffix}", x, expert)
            for part in ("gate", "up", "gate_up")
        )
        if gate is None and self.model.gated:
            gate, up = np.split(up if merged is None else merged, 2)
        return self.project(f"ffn_down{suffix}", activation(gate, up), expert)

    def route(self, x):
        logits = self.project("ffn_gate_inp", x)
        scores = self.definition.score(logits)
        keys = logits if self.definition.ranks_logits else scores
        count, kept = self.definition.groups
        keys = (keys + self.tensors.get("exp_probs_b.bias", 0)).reshape(count, -1)
        keys[np.argsort(-np.sort(keys)[:, -2:].sum(1))[kept:]] = -np.inf
        ids = np.argsort(-keys.ravel())[: self.model.used]
        return ids, self.definition.weigh(scores[ids])

    def routed(self, x, ids, weights):
        if self.model.latent:
            x = self.project("ffn_latent_down", x)
        y = 0
        for expert, weight in zip(ids, weights, strict=True):
            before, after = (weight, 1) if self.definition.weighs_input else (1, weight)
            y += after * self.feed_forward(
                "_exps", self.definition.activation, before * x, expert
            )
        if "ffn_latent_norm.weight" in self.tensors:
            y = rms_norm(y) * self.tensors["ffn_latent_norm.weight"]
        return self.project("ffn_latent_up", y) if self.model.latent else y

    def whole(self, x):
        if self.model.architecture == "gemma4":
            return self.whole_gemma(x)
        definition = self.definition
        ids, weights = self.route(x)
        y = self.routed(x, ids, weights)
        if "ffn_down_shexp.weight" in self.tensors:
            activation = definition.shared_activation or definition.activation
            gate = self.project("ffn_gate_inp_shexp", x)
            y += self.feed_forward("_shexp", activation, x) * (
                1 if gate is None else sigmoid(gate)
            )
        return definition.output_scale * y, ids

    def whole_gemma(self, x):
        gains = self.tensors
        ids, weights = self.route(x * gains["ffn_gate_inp.scale"] / np.sqrt(len(x)))
        routed = self.routed(x * gains["pre_ffw_norm_2.weight"], ids, weights)
        dense = self.feed_forward(
            "", self.definition.activation, x * gains["ffn_norm.weight"]
        )
        y = rms_norm(dense) * gains["post_ffw_norm_1.weight"]
        return y + rms_norm(routed) * gains["post_ffw_norm_2.weight"], ids


class Semantics(ToolTest):
    @each(list(FAMILIES))
    def test_family(self, name):
        model = replace(FAMILIES[name], weights="f32")
        block = Block(model, DEFINITIONS[name])
        arguments = [model.write(self.new_path(".gguf")), f"--layer={model.layers - 1}"]
        # Large enough to reach the activations' limits.
        x = 3 * self.normal(12, model.hidden)

        outputs = self.evaluate("moe-ref", arguments, {"x": x}, ["y", "ids"])
        y, ids = map(np.array, zip(*map(block.whole, np.float64(x)), strict=True))
        np.testing.assert_array_equal(outputs["ids"], ids)
        self.assert_close(outputs["y"], y, 1e-6)

        inputs = {"x": x, "ids": ids[::-1], "route_weights": self.normal(*ids.shape)}
        outputs = self.evaluate(
            "moe-ref", [*arguments, "--routing=external"], inputs, ["y"]
        )
        y = map(block.routed, np.float64(x), inputs["ids"], inputs["route_weights"])
        self.assert_close(outputs["y"], np.array(list(y)), 1e-6)
