"""Ollama has ggml built in, so the plug-in must say so, and do no harm."""

import http.client
import json
import socket
from pathlib import Path

from server_case import running, tiny_with_tokenizer

from moec_testing import settings
from moec_testing.gguf_writer import write_gguf
from moec_testing.testcase import ToolTest

OLLAMA = Path(__file__).parents[2] / "build-ci/ollama/bin/ollama"
MOEC = settings.tool("moec")


class Ollama(ToolTest):
    def setUp(self):
        if not OLLAMA.exists():
            self.skipTest("Ollama is not installed")
        super().setUp()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.environment |= {
            "HOME": str(self.folder),
            "OLLAMA_HOST": self.address,
            "OLLAMA_MODELS": str(self.folder / "models"),
            "OLLAMA_NO_CLOUD": "1",
        }

    def generate(self, *front):
        """The answer, and the server's output."""
        with running(
            self,
            [*front, OLLAMA, "serve"],
            lambda log: "Listening on" in log.read_text(),
            seconds=120,
        ) as (_, output):
            made = self._launch([OLLAMA, "create", "tiny"])
            self.assertEqual(made.returncode, 0, made.stderr)
            options = {"num_predict": 1, "temperature": 0, "num_thread": 1}
            question = {
                "model": "tiny",
                "prompt": "Hello",
                "raw": True,
                "stream": False,
            }
            question |= {"options": options, "logprobs": True, "top_logprobs": 5}
            connection = http.client.HTTPConnection(self.address, timeout=300)
            connection.request("POST", "/api/generate", json.dumps(question))
            answer = json.load(connection.getresponse())
            self.assertIn("logprobs", answer, f"{answer}\n{output.read_text()}")
            return answer["logprobs"], output.read_text()

    def test_run(self):
        write_gguf(self.folder / "tiny.gguf", *tiny_with_tokenizer())
        (self.folder / "Modelfile").write_text("FROM ./tiny.gguf\n")
        answer, output = self.generate(MOEC, "run")
        self.assertIn("ollama has ggml built in", output)
        self.assertEqual(answer, self.generate()[0])

    def test_check(self):
        done = self._launch([MOEC, "check", OLLAMA, "serve"])
        self.assertEqual(done.returncode, 1)
        self.assertIn("does not start: ollama has ggml built in", done.stdout)
