"""llama-server answers as it does without the plug-in, whatever its flags."""

import numpy as np
from llama_case import PLUGIN
from server_case import TOKENS, ServerTest

from moec_testing.testcase import each

LETTERS = [TOKENS.index(f"<0x{byte:02X}>") for byte in range(ord("A"), ord("z"))]

# What test_settings.py cannot do through the library, and what the log then says.
FLAGS = {
    "": "took layers 0-1",
    "--fit on --fit-target 9999999 --fit-ctx 256": "took layers 0-1",
    "--fit off --no-warmup -np 1 --no-cont-batching": "took layers 0-1",
    "-t 1 -tb 2 --poll 0 --cpu-strict 1": "took layers 0-1",
    "-b 32 -ub 16 --cpu-moe --cache-ram 0": "took layer",
    "-md model.gguf --spec-type draft-simple": "took layers 0-1",
    "--no-repack": "took layers 0-1 as loaded: repacking is switched off",
}


class Server(ServerTest):
    def setUp(self):
        super().setUp()
        self.write_model()

    def serve(self, flags, plugin=PLUGIN):
        """The logarithms of the first token's probabilities, and the output."""
        question = {"prompt": LETTERS, "n_predict": 6, "n_probs": len(TOKENS)}
        question["logit_bias"] = [[LETTERS[0], 100]]
        with self.serving("model.gguf", f"-t 1 {flags}", plugin) as output:
            answer = self.request("/completion", question)
        self.assertEqual(answer and answer["content"], "A" * 6, output.read_text())
        first = answer["completion_probabilities"][0]["top_logprobs"]
        logits = np.array([t["logprob"] for t in sorted(first, key=lambda t: t["id"])])
        return logits - logits.mean(), output.read_text()

    @each({flags or "default": flags for flags in FLAGS})
    def test_flags(self, flags):
        ours, log = self.serve(flags)
        self.assertIn(FLAGS[flags], log)
        self.assertEqual("to ggml" in log, "to ggml" in FLAGS[flags], log)
        self.assert_close(ours, self.serve(flags, plugin="")[0], 0.03)

    def test_log_disable(self):
        self.assertNotIn("moec", self.serve("--log-disable")[1])

    def test_log_file(self):
        self.serve("--log-file chosen.log")
        self.assertIn("took layers 0-1", (self.folder / "chosen.log").read_text())
