"""llama-server answers as it does without the plug-in, whatever its flags."""

import http.client
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
from llama_case import PLUGIN, LlamaTest, with_steady_routing

from moec_testing import qwen3
from moec_testing.models import MoeModel
from moec_testing.testcase import each

TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
TOKENIZER = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": TOKENS,
    "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256,
}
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


class Server(LlamaTest):
    def setUp(self):
        super().setUp()
        libraries = Path(os.environ["MOE_GGML_LIBRARY"]).parent
        self.program = libraries.parent / "bin/llama-server"
        if not self.program.exists():
            self.skipTest("this llama.cpp has no programs")
        metadata, tensors = qwen3.q4_k_m(MoeModel(layers=2), vocabulary=len(TOKENS))
        model = self.write((metadata | TOKENIZER, with_steady_routing(tensors)))
        model.rename(self.folder / "model.gguf")

    def request(self, path, body=None):
        """None until the server is ready."""
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(300)
            if connection.sock.connect_ex(str(self.folder / "server.sock")):
                return None
            connection.request("POST" if body else "GET", path, json.dumps(body))
            response = connection.getresponse()
            return json.load(response) if response.status == 200 else None

    def serve(self, flags, plugin=PLUGIN):
        """The logarithms of the first token's probabilities, and the output."""
        command = [self.program, "-m", "model.gguf", "--host", "server.sock"]
        command += ["-c", "1024", "-t", "1", *flags.split()]
        variables = os.environ | self.environment | {"LD_PRELOAD": str(plugin)}
        variables["LLAMA_CACHE"] = str(self.folder)
        output = self.new_path(".log")
        (self.folder / "server.sock").unlink(missing_ok=True)
        with output.open("w") as log:
            server = subprocess.Popen(
                command, cwd=self.folder, env=variables, stdout=log, stderr=log
            )
        try:
            deadline = time.monotonic() + 300
            while not self.request("/health"):
                is_starting = server.poll() is None and time.monotonic() < deadline
                self.assertTrue(is_starting, output.read_text())
                time.sleep(0.05)
            question = {"prompt": LETTERS, "n_predict": 6, "n_probs": len(TOKENS)}
            question["logit_bias"] = [[LETTERS[0], 100]]
            answer = self.request("/completion", question)
            self.assertEqual(answer and answer["content"], "A" * 6, output.read_text())
            server.terminate()
            self.assertEqual(server.wait(60), 0, output.read_text())
        finally:
            server.kill()
            server.wait()
        first = answer["completion_probabilities"][0]["top_logprobs"]
        logits = np.array(
            [
                logit
                for _, logit in sorted(
                    (token["id"], token["logprob"]) for token in first
                )
            ]
        )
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
