"""A trained model predicts in llama-server as it does without the plug-in."""

import fcntl

import granite
import numpy as np
from llama_case import DEVICE, INSTALLATION, LIBRARIES, PLUGIN
from server_case import ServerTest

MODEL = LIBRARIES.parent / "granite-q4_k_m.gguf"
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n    if n <",
    "Zum Frühstück esse ich meistens",
    "She opened the letter slowly, read it twice, and then",
    "To solve 3x + 5 = 20, first",
    "A mixture of experts is a neural network in which each token passes through "
    "only a few of many small networks, which a router chooses. Its advantage is",
]
STEPS = 6
CANDIDATES = 64
MOST_DIVERGENCE = 0.02


def divergence(reference, other):
    """Kullback and Leibler's, over the tokens that both list, and the rest as one."""
    shared = sorted(reference.keys() & other.keys())
    p, q = (np.exp([side[token] for token in shared]) for side in (reference, other))
    p, q = (np.append(side, max(1 - side.sum(), 1e-9)) for side in (p, q))
    return float(p @ np.log(p / q))


class Granite(ServerTest):
    def setUp(self):
        super().setUp()
        with MODEL.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if MODEL.exists():
                return
            try:
                folder = granite.download()
            except (ImportError, OSError) as error:
                self.skipTest(f"{granite.NAME} cannot be had: {type(error).__name__}")
            unfinished = MODEL.with_suffix(".part")
            granite.write_q4_k_m(
                folder, INSTALLATION / "bin/llama-quantize", unfinished
            )
            unfinished.rename(MODEL)

    def predict(self, texts):
        """The server keeps a text's start, so one that grows is decoded by tokens."""
        for tokens in texts:
            question = {"prompt": tokens, "n_predict": 1, "n_probs": CANDIDATES}
            (answer,) = self.request("/completion", question)[
                "completion_probabilities"
            ]
            yield {token["id"]: token["logprob"] for token in answer["top_logprobs"]}

    def test_distributions(self):
        texts = []
        with self.serving(MODEL, "-np 1", plugin=""):
            stock = []
            for prompt in PROMPTS:
                tokens = self.request("/tokenize", {"content": prompt})["tokens"]
                for _ in range(STEPS):
                    texts.append(tokens)
                    stock += self.predict([tokens])
                    tokens = [*tokens, max(stock[-1], key=stock[-1].get)]
            first = self.request("/detokenize", {"tokens": texts[STEPS - 1]})
            self.assertIn("Paris", first["content"])

        def measure(flags):
            with self.serving(MODEL, f"-np 1 {flags}", PLUGIN) as output:
                found = list(map(divergence, stock, self.predict(texts)))
            self.assertIn(f"{DEVICE}: took layers 0-23", output.read_text())
            return np.mean(found)

        self.assertLess(measure(""), MOST_DIVERGENCE)
        fewer_experts = "--override-kv granitemoe.expert_used_count=int:6"
        self.assertGreater(measure(fewer_experts), MOST_DIVERGENCE)
